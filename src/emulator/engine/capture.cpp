#include "emulator/engine/capture.h"

#include <utility>

namespace hccl::emulator {
namespace {

using Captures = std::vector<std::shared_ptr<Capture>>;
Captures& open_captures() { return immortal<Captures>(); }

bool comes_after_all(const Graph& graph, NodeSet ancestors) {
  for (size_t left = graph.nodes.size(); left > 0; --left) {
    const size_t at = left - 1;
    if (!ancestors.contains(at)) return false;
    ancestors.insert(graph.nodes[at].after.begin(), graph.nodes[at].after.end());
  }
  return true;
}

std::shared_ptr<Graph> close_capture(const std::shared_ptr<Capture>& capture) {
  for (const auto& member : std::exchange(capture->streams, {})) {
    member->capture = nullptr;
    member->frontier.clear();
  }
  std::erase(open_captures(), capture);
  return std::move(capture->graph);
}

}  // namespace

void Capture::invalidate(Code cause) {
  is_valid = false;
  throw Failure{cause};
}

void Capture::add(Stream& stream, Node node) {
  check();
  node.device = &stream.device;
  node.after = std::exchange(stream.frontier, {graph->nodes.size()});
  graph->nodes.push_back(std::move(node));
}

void Capture::join(Stream& stream, const NodeSet& after) {
  require(is_open());
  check();
  if (stream.kind == Stream::Kind::kLegacy) invalidate(kCaptureImplicit);
  if (!stream.capture) {
    stream.capture = shared_from_this();
    streams.push_back(stream.shared_from_this());
  } else if (stream.capture.get() != this) {
    stream.capture->is_valid = false;
    invalidate(kCaptureMerge);
  }
  stream.frontier.insert(after.begin(), after.end());
}

void begin_capture(Stream& stream, CaptureMode mode) {
  require(stream.kind != Stream::Kind::kLegacy, kNotInCapture);
  require(!stream.capture, kIllegalState);
  stream.capture = open_captures().emplace_back(std::make_shared<Capture>());
  stream.capture->mode = mode;
  stream.capture->streams.push_back(stream.shared_from_this());
}

std::shared_ptr<Graph> end_capture(Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.capture;
  require(capture != nullptr, kIllegalState);
  if (capture->streams.front().get() != &stream) capture->invalidate(kCaptureUnmatched);

  const bool is_joined = comes_after_all(*capture->graph, stream.frontier);
  auto graph = close_capture(capture);
  require(capture->mode == CaptureMode::kRelaxed || capture->thread == thread_serial(), kCaptureWrongThread);
  capture->check();
  require(is_joined, kCaptureUnjoined);
  return graph;
}

void abandon_capture(const Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.capture;
  if (capture->streams.front().get() == &stream) close_capture(capture);
}

const Capture* capture_of(const Stream& stream) {
  if (stream.kind == Stream::Kind::kLegacy) {
    for (const auto& other : stream.device.streams) {
      require(!other->capture || other->kind != Stream::Kind::kBlocking, kCaptureImplicit);
    }
  }
  return stream.capture.get();
}

CaptureMode& thread_capture_mode() {
  thread_local CaptureMode mode = CaptureMode::kGlobal;
  return mode;
}

void forbid_unsafe_call() {
  const CaptureMode mine = thread_capture_mode();
  for (const auto& capture : open_captures()) {
    if (mine == CaptureMode::kRelaxed || capture->mode == CaptureMode::kRelaxed) continue;
    const bool are_both_global = mine == CaptureMode::kGlobal && capture->mode == CaptureMode::kGlobal;
    if (are_both_global || capture->thread == thread_serial()) capture->invalidate(kNotInCapture);
  }
}

void forbid_captures_on(const Device& device) {
  for (const auto& stream : device.streams) {
    if (stream->capture) stream->capture->invalidate(kNotInCapture);
  }
}

}  // namespace hccl::emulator
