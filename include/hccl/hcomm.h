/* Write a collective algorithm without touching the library, and query the graph of ranks.
 *
 * All functions are members of a table, hcommApi_t. A program gets it from hcommGetApi. A plug-in is handed it, and so
 * links to nothing. A struct begins with its size, which whoever allocates it sets; later versions only add fields.
 *
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef HCCL_HCOMM_H_
#define HCCL_HCOMM_H_

#include <hccl.h>

/* The newest version of the interface that this header describes. */
#define HCOMM_VERSION 1

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct hcommApi hcommApi_t;

/* ---- The graph ---- */

/* A tree of groups, the same on all ranks. The ranks of a group are closer to each other than to any outside it. */
typedef const struct hcommGraph* hcommGraph_t;

#define HCOMM_TOP_GROUP 0 /* has all ranks */
#define HCOMM_NO_GROUP (-1)

typedef enum {
  hcommLevelRank = 0,
  hcommLevelCache = 1,
  hcommLevelNuma = 2,
  hcommLevelHost = 3,
  hcommLevelSwitch = 4, /* switches may nest */
  hcommLevelCluster = 5,
  hcommMaxLevel = 0x7fffffff
} hcommLevel_t;

/* As the cost model sees it, which counts an added transport as a network. Later releases may add kinds. */
typedef enum {
  hcommLinkShm = 0,
  hcommLinkTcp = 1,
  hcommLinkVerbs = 2,
  hcommLinkPcie = 3, /* between devices on one host */
  hcommMaxLinkKind = 0x7fffffff
} hcommLinkKind_t;

/* How the parts of a group reach each other. */
typedef enum {
  hcommWiringSwitch = 0, /* each over its uplink */
  hcommWiringRing = 1,   /* over a link to each neighbour */
  hcommWiringMesh = 2,   /* over a link to every other part */
  hcommMaxWiring = 0x7fffffff
} hcommWiring_t;

/* What it points to lives as long as the graph. */
typedef struct hcommGroup {
  size_t size;
  const char* name; /* may be empty */
  const int* ranks; /* one part's after another's */
  const int* parts; /* the groups that it consists of; none at hcommLevelRank */
  int rankCount;
  int partCount;
  int parent;
  hcommLevel_t level;
  hcommWiring_t wiring;
  hcommLinkKind_t linkKind; /* between its parts */
  double uplinkLatencyNs;
  double uplinkBytesPerSecond; /* shared by all its ranks; INFINITY if no limit is known */
} hcommGroup_t;

/* The way from one rank to another. */
typedef struct hcommLink {
  size_t size;
  hcommLinkKind_t kind;
  int group; /* the least that has both */
  double latencyNs;
  double bytesPerSecond; /* of its slowest stretch; INFINITY if no limit is known */
} hcommLink_t;

/* ---- Algorithms ---- */

/* Each is a bit. Barrier runs as an AllReduce, and an uneven collective as its even form. */
typedef enum {
  hcommAllReduce = 0x01,
  hcommReduce = 0x02,
  hcommBroadcast = 0x04,
  hcommAllGather = 0x08,
  hcommReduceScatter = 0x10,
  hcommAlltoAll = 0x20,
  hcommGather = 0x40,
  hcommScatter = 0x80,
  hcommMaxCollective = 0x7fffffff
} hcommCollective_t;

/* Each buffer is a row of numbered pieces. In a call in place, the same piece of input and output is one memory. */
typedef enum {
  hcommNoBuffer = 0,
  hcommInput = 1,   /* never written */
  hcommOutput = 2,  /* each piece is written once, with its final value */
  hcommScratch = 3, /* for unfinished sums, and for pieces that pass through */
  hcommMaxBuffer = 0x7fffffff
} hcommBuffer_t;

/* One rank's list of steps, while it is being written. */
typedef struct hcommSchedule* hcommSchedule_t;

/* Which schedule is wanted. It serves every count, type and operator. */
typedef struct hcommCall {
  size_t size;
  hcommGraph_t graph;
  hcommCollective_t collective;
  int rank;  /* whose it is, and not the rank that asks */
  int ranks; /* 2 or more */
  int root;  /* 0 if the collective has none */
} hcommCall_t;

/* Takes one message from each of `from`, reduces them in rank order with the pieces in `read`, puts the result in
 * `write`, and sends it to all of `to`. It needs something to take or read, and somewhere to write or send. */
typedef struct hcommStep {
  size_t size;
  const int* pieces;
  const int* from;
  const int* to;
  int pieceCount;
  int fromCount;
  int toCount;
  hcommBuffer_t read;
  hcommBuffer_t write;
  int reserved; /* 0 */
} hcommStep_t;

/* Outside `hccl tune --check`, it runs only where a tuning table names it, or HCCL_ALGO leaves no other. */
#define HCOMM_ONLY_IF_NAMED 0x1u

typedef struct hcommAlgorithm {
  size_t size;
  const char* name;     /* up to 32 of a-z, 0-9 and _, beginning with a letter */
  unsigned collectives; /* hcommCollective_t, joined with | */
  unsigned flags;
  /* Writes one schedule, from its arguments alone. Every rank calls it for every rank, while a communicator is being
   * made and at no other time. Several threads may do so at once. `schedule` and `call` end when it returns. */
  void (*write)(const hcommApi_t* api, hcommSchedule_t schedule, const hcommCall_t* call, void* userData);
  /* NULL, or called on some thread once `write` is no longer needed. Not after a failure to register. */
  void (*release)(void* userData);
  void* userData;
} hcommAlgorithm_t;

/* ---- The functions ---- */

struct hcommApi {
  size_t size;
  int version; /* the one agreed on */
  int reserved;

  /* hcclGetLastError, for those that do not link to it. */
  const char* (*getLastError)(void);

  /* Gives the algorithm to the communicators whose init is called later, and to all that derive from those. Init
   * verifies it, and fails unless all ranks have the same algorithms. The struct and the name are copied. */
  hcclResult_t (*registerAlgorithm)(const hcommAlgorithm_t* algorithm);
  /* Communicators that have it keep it. */
  hcclResult_t (*unregisterAlgorithm)(const char* name);

  /* As init found it. It may outlive the communicator. Destroy only the graphs that come from here. */
  hcclResult_t (*createGraph)(hcommGraph_t* graph, hcclComm_t comm);
  hcclResult_t (*destroyGraph)(hcommGraph_t graph);
  hcclResult_t (*getGroup)(hcommGraph_t graph, int group, hcommGroup_t* info);
  /* The least group around `rank` that is at `level` or above, or else the top one. */
  hcclResult_t (*findGroup)(hcommGraph_t graph, int rank, hcommLevel_t level, int* group);
  hcclResult_t (*getLink)(hcommGraph_t graph, int from, int to, hcommLink_t* info);

  /* The rest are for `write`. They give no result: a schedule keeps its first mistake, and init reports it. */

  /* Cuts the vector of an AllReduce, Reduce or Broadcast, which is otherwise one piece. Call it before any step, with
   * the same count for all ranks. The other collectives have a piece for each rank. */
  void (*cut)(hcommSchedule_t schedule, int pieceCount);

  /* Each of these adds one step. Steps run in order, and a peer's messages arrive in order. A send does not wait for
   * its receiver. The two ends of a message list the same pieces, though an AlltoAll may number them afresh. */
  void (*send)(hcommSchedule_t schedule, int to, hcommBuffer_t read, const int* pieces, int pieceCount);
  void (*receive)(hcommSchedule_t schedule, int from, hcommBuffer_t write, const int* pieces, int pieceCount);
  /* Receives, and reduces that with `read`. */
  void (*reduce)(hcommSchedule_t schedule, int from, hcommBuffer_t read, hcommBuffer_t write, const int* pieces,
                 int pieceCount);
  void (*copy)(hcommSchedule_t schedule, hcommBuffer_t read, hcommBuffer_t write, const int* pieces, int pieceCount);
  /* Any of those at once, with any number of peers, in one pass over the data. */
  void (*step)(hcommSchedule_t schedule, const hcommStep_t* step);

  /* Ends a stage. A long call runs slice by slice, and the next stage takes up a slice only after this one has ended
   * the following slice too. Put it before steps that wait for peers, whose messages then have had time to arrive. */
  void (*synchronize)(hcommSchedule_t schedule);

  /* The algorithm does not suit this job, which will use others for the collective. */
  void (*decline)(hcommSchedule_t schedule, const char* reason);
  /* Makes init fail. */
  void (*fail)(hcommSchedule_t schedule, const char* reason);
};

/* Gives the table of the highest version that both the caller and the library know. It lives for ever. */
hcclResult_t hcommGetApi(int oldestVersion, int newestVersion, const hcommApi_t** api);

/* ---- Plug-ins ---- */

typedef struct hcommPlugin {
  size_t size;
  /* The versions that it can work with. The library takes the highest that it knows too. */
  int oldestVersion;
  int newestVersion;
  /* Called at each init with 0, 1, ... until it gives NULL. Each answer is as a registration, for that init. */
  const hcommAlgorithm_t* (*getAlgorithm)(const hcommApi_t* api, int index);
} hcommPlugin_t;

/* Defined by each library that HCCL_PLUGINS names. */
extern const hcommPlugin_t hcommPlugin;

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
