/* lanefold's C interface, in C99. Tensors are DLPack's, and operators are found by name. */
#ifndef LANEFOLD_C_API_H
#define LANEFOLD_C_API_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming) */

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LF_API __attribute__((visibility("default")))

/* After any status but LF_OK, lf_last_error() says what happened. */
typedef enum lf_status {
  LF_OK = 0,
  LF_VALUE_ERROR = 1,    /* a name, shape, stride, pointer or attribute; nothing was written */
  LF_TYPE_ERROR = 2,     /* a dtype or device; nothing was written */
  LF_MEMORY_ERROR = 3,   /* too large to address or allocate; nothing was written */
  LF_DEVICE_ERROR = 4,   /* CUDA reported a failure */
  LF_INTERNAL_ERROR = 5, /* anything else */
  LF_CANCELLED = 6       /* a progress callback returned 0; outputs may be partly written */
} lf_status;

/* The message of this thread's latest failure. It is valid until the thread's next one. */
LF_API const char* lf_last_error(void);

/* Such as "0.1.0". */
LF_API const char* lf_version(void);

/* Sets the threads that later plans may use. */
LF_API lf_status lf_set_num_threads(int64_t count);

/* The name of each operator in turn, and NULL past the last. */
LF_API const char* lf_operator_name(size_t index);

enum { LF_NONE = 0, LF_INTEGER = 1, LF_REAL = 2, LF_INTEGERS = 3, LF_METRIC = 4 };

/* A named value. Only the members that `kind` selects are read. A flag is the integer 0 or 1. */
typedef struct lf_attribute {
  const char* name;
  int32_t kind;
  int64_t integer;
  double real;
  const int64_t* integers;
  size_t count;
} lf_attribute;

/* Fills in the attribute "metric" for a built-in metric, such as "cityblock". */
LF_API lf_status lf_metric_attribute(const char* name, lf_attribute* attribute);

/* Fills in the attribute "metric" for one that is made from `count` values, which it copies:
 * "minkowski" (weights), "seuclidean" (variances), "mahalanobis" (the inverse covariance) or
 * "periodic" (the box). Only the first and the last read p and root. The attribute holds memory
 * until lf_metric_destroy, which may come as soon as the plans are made. */
LF_API lf_status lf_metric_create(const char* name, const double* values, size_t count, double p,
                                  int root, lf_attribute* attribute);

/* It leaves any other attribute as it is. NULL is allowed. */
LF_API void lf_metric_destroy(lf_attribute* attribute);

/* The values of the attribute "method". LF_SCREEN is for searches, and LF_GRID for sums. */
enum { LF_AUTO = 0, LF_BRUTE = 1, LF_TREE = 2, LF_SCREEN = 3, LF_GRID = 3 };

/* A copy of some points, prepared once for any number of searches from any threads. */
typedef struct lf_index lf_index;

/* The attributes may be p, root, metric and method. On failure, *index is NULL. */
LF_API lf_status lf_index_create(const DLTensor* points, const lf_attribute* attributes,
                                 size_t attribute_count, lf_index** index);

/* Fills in x2 and the attribute "metric" for a search of the index. Both belong to the index. */
LF_API lf_status lf_index_operands(const lf_index* index, DLTensor* points, lf_attribute* metric);

/* An lf_index never changes. Each of the next three makes a new one, which shares memory with the
 * old, and either may be destroyed first. On failure, *result is NULL.
 *
 * The new points have the index's dtype. Their ids count up from *first_id, which may be NULL. */
LF_API lf_status lf_index_add(const lf_index* index, const DLTensor* points, int64_t* first_id,
                              lf_index** result);
/* `ids` are int64, and must all be there. */
LF_API lf_status lf_index_remove(const lf_index* index, const DLTensor* ids, lf_index** result);
/* Its searches find only what is `allowed`: a bool for each id, or some ids as int64. */
LF_API lf_status lf_index_filter(const lf_index* index, const DLTensor* allowed, lf_index** result);

/* A checked copy of compressed rows, in which row i has the values and columns from starts[i] up to
 * starts[i + 1]. `rows` stands for it, in place of points, until lf_sparse_destroy. */
LF_API lf_status lf_sparse_create(const DLTensor* values, const DLTensor* columns,
                                  const DLTensor* starts, int64_t features, DLTensor* rows);

/* Plans and indexes that were made from the rows keep them. It leaves any other tensor as it is. */
LF_API void lf_sparse_destroy(DLTensor* rows);

/* NULL is allowed. */
LF_API void lf_index_destroy(lf_index* index);

/* An operator's tensors, in its order. The lists may stop early. An entry is NULL for an optional
 * input that is left out, or for an output that is not needed. */
typedef struct lf_operands {
  const DLTensor* const* inputs;
  size_t input_count;
  const DLTensor* const* outputs;
  size_t output_count;
} lf_operands;

/* A checked call. It holds no data, and many threads may run it at once. */
typedef struct lf_plan lf_plan;

/* Reads shapes, strides, dtypes and devices, but no data. Outputs that are not listed are planned
 * as dense and row-major. On failure, *plan is NULL. */
LF_API lf_status lf_plan_create(const char* op, const lf_operands* operands,
                                const lf_attribute* attributes, size_t attribute_count,
                                lf_plan** plan);

/* Describes an output, with NULL data. Its shape and strides belong to the plan. Asking for an
 * output that the plan does not compute is an error. */
LF_API lf_status lf_plan_output(const lf_plan* plan, size_t index, DLTensor* output);

LF_API lf_status lf_plan_workspace_size(const lf_plan* plan, size_t* bytes);

/* The tensors must be as planned, apart from their data. The workspace is on their device, has any
 * alignment, and serves one run at a time. `stream` is a cudaStream_t, and is unused on the CPU. */
LF_API lf_status lf_plan_run(const lf_plan* plan, const lf_operands* operands, void* workspace,
                             size_t workspace_bytes, void* stream);

/* Is told how many pairs are done, and returns 0 to stop the run. */
typedef int (*lf_progress)(void* context, int64_t done, int64_t total);

/* As lf_plan_run. A run on the CPU calls `progress` about ten times a second, and any run once at
 * its end, always on the calling thread. Without pairs, both counts are 0. */
LF_API lf_status lf_plan_run_with_progress(const lf_plan* plan, const lf_operands* operands,
                                           void* workspace, size_t workspace_bytes, void* stream,
                                           lf_progress progress, void* context);

/* NULL is allowed. */
LF_API void lf_plan_destroy(lf_plan* plan);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
