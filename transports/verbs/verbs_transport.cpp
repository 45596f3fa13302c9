#include "verbs/verbs_transport.h"
