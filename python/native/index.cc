// Indexes, filters and sparse rows, as operands.
#include <nanobind/stl/string_view.h>

#include "calls.h"
#include "core/tensor/overlap.h"
#include "ops/search/segments.h"
#include "torch_pool.h"

namespace lanefold::python {
namespace {

using detail::segments_of;

ConstView array_view(nb::handle array, std::string_view name) {
  return view_of(array, "Index", name, false);
}

// The operand keeps the array. Only a BoundIndex outlasts a call, so it is let go under the lock.
ConstView points_of(const nb::object& points) {
  if (nb::isinstance<BoundIndex>(points)) return nb::cast<const BoundIndex&>(points).points;
  return detail::owning_operand(array_view(points, "points"), std::make_shared<nb::object>(points));
}

BoundIndex bound(const ConstView& points) {
  const bool is_plain = !detail::sparse_rows_of(points.spec) &&
                        kFloats.contains(points.spec.dtype) &&
                        points.spec.dtype != DType::kBFloat16 && points.spec.device == Device{};
  return {is_plain ? new_array({points.spec.dtype, {0}}, "Index", "points") : nb::none(), points};
}

// `make` takes an Upkeep. `threads` are as in BoundOperator::run.
BoundIndex made_unlocked(int threads, auto make) {
  std::optional<ConstView> made;
  run_unlocked(
      [&](const RunOptions& options) {
        made = make(detail::Upkeep{machine_with(threads), options});
      },
      {.parallel_for = threads > 0 ? torch_pool() : nullptr}, nb::none());
  return bound(made.value());
}

// `attributes` are those of `nearest`.
BoundIndex indexed(const nb::object& array, const nb::tuple& attributes, int threads,
                   std::string_view dtype) {
  Schema schema = ops::nearest().schema();
  schema.name = "Index";
  const std::vector<Attribute> values = attributes_of(schema, attributes);
  const DType converted_to = dtype_named("Index", dtype);
  const ConstView points = points_of(array);
  return made_unlocked(threads, [&](const detail::Upkeep& upkeep) {
    return detail::indexed(points, values, converted_to, upkeep.machine, upkeep.options);
  });
}

BoundIndex with_points(const BoundIndex& index, const nb::object& array, int threads) {
  const ConstView points = points_of(array);
  return made_unlocked(threads, [&](const detail::Upkeep& upkeep) {
    return detail::with_points(index.points, points, upkeep);
  });
}

BoundIndex without_ids(const BoundIndex& index, nb::handle array, int threads) {
  const ConstView ids = array_view(array, "ids");
  return made_unlocked(threads, [&](const detail::Upkeep& upkeep) {
    return detail::without_ids(index.points, ids, upkeep);
  });
}

template <class T>
nb::object array_of(const std::vector<T>& values) {
  const nb::object array = new_array({kDTypeOf<T>, {std::ssize(values)}}, "Index", "a copy");
  std::ranges::copy(values, static_cast<T*>(view_of(array, "Index", "a copy", true).data));
  return array;
}

// `to` is bytes, with a row for each of the index's.
void copy_rows(const BoundIndex& index, nb::handle to) {
  const View view = view_of(to, "Index", "a copy", true);
  const detail::Segments segments = segments_of(index.points);
  const TensorSpec& spec = index.points.spec;
  const TensorSpec wanted(DType::kUInt8, {std::ssize(detail::shown_ids(segments.all)),
                                          spec.shape[1] * size_of(spec.dtype)});
  if (wanted.count() == 0) return;
  if (spec.rank() != 2 || !detail::same_layout(view.spec, wanted))
    detail::fail<ValueError>("Index", "a copy needs the shape ", wanted.shape);
  run_unlocked(
      [&](const RunOptions& /*options*/) {
        detail::copy_shown(segments.all, detail::bytes_of(view.data));
      },
      {}, nb::none());
}

nb::tuple compressed_rows(const BoundIndex& index) {
  const auto rows =
      detail::sparse_rows_of(detail::joined(segments_of(index.points).all).points.spec);
  return nb::make_tuple(array_of(rows->values), array_of(rows->columns), array_of(rows->starts));
}

}  // namespace

void define_index(nb::module_& module) {
  using Self = const BoundIndex&;
  nb::class_<BoundIndex>(module, "Index")
      .def("is_on_device_of",
           [](Self index, nb::handle operand) {
             return array_view(operand, "x2").spec.device == index.points.spec.device;
           })
      .def_prop_ro("metric", [](Self index) { return detail::index_of(index.points.spec).metric; })
      .def_prop_ro("nbytes",
                   [](Self index) {
                     const auto& prepared = index.points.spec.index->prepared;
                     int64_t bytes = prepared ? prepared->bytes : 0;
                     for (const detail::Segment& segment : segments_of(index.points).all) {
                       const TensorSpec& spec = segment.points.spec;
                       const auto sparse = detail::sparse_rows_of(spec);
                       bytes += sparse ? sparse->bytes() : spec.count() * size_of(spec.dtype);
                     }
                     return bytes;
                   })
      .def_prop_ro("rows", [](Self index) { return index.points.spec.shape.from_end(2); })
      .def_prop_ro("next_id", [](Self index) { return segments_of(index.points).next_id; })
      .def_prop_ro("is_mapped",
                   [](Self index) { return segments_of(index.points).all[0].is_mapped; })
      .def("with_points", with_points)
      .def("without_ids", without_ids)
      .def("renumbered",
           [](Self index, nb::handle ids, int64_t next_id, bool is_mapped) {
             return bound(
                 detail::renumbered(index.points, array_view(ids, "ids"), next_id, is_mapped));
           })
      .def("ids",
           [](Self index) { return array_of(detail::shown_ids(segments_of(index.points).all)); })
      .def("copy_rows", copy_rows)
      .def("compressed_rows", compressed_rows);
  module.def("indexed", indexed);
  module.def("among", [](std::string_view op, const nb::object& points, nb::handle allowed) {
    return bound(detail::among(op, points_of(points), view_of(allowed, op, "allowed", false)));
  });
  module.def("sparse_rows", [](nb::handle values, nb::handle columns, nb::handle starts,
                               int64_t features) {
    const std::array arrays = {array_view(values, "values"), array_view(columns, "columns"),
                               array_view(starts, "starts")};
    return made_unlocked(0, [&](const detail::Upkeep& /*upkeep*/) {
      return sparse_rows(arrays[0], arrays[1], arrays[2], features);
    });
  });
}

}  // namespace lanefold::python
