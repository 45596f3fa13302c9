# make ASCEND_DIR=PREFIX/lib/hccl/emulator/ascend
CXXFLAGS = -std=c++11 -Wall -Wextra -Werror -I$(ASCEND_DIR)/include
LDLIBS = -L$(ASCEND_DIR)/lib64 -lhccl -lacl_rt -pthread

patterns: patterns.cpp
