// From kept pairs to the quantities that a list of pairs was asked for.
#pragma once

#include "lanefold/detail/core/machine.h"
#include "schedule/pair_list.h"

namespace lanefold::detail::cpu {

/// With `sorts`, a row's pairs come in the order of their columns.
void write_pairs(const PairList& list, const KeptPairs& kept, bool sorts, const RunArgs& args,
                 const Machine& machine);

}  // namespace lanefold::detail::cpu
