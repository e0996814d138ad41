/* Plans cdist once, and runs it on many batches with no further allocation.
 *
 *   cc -std=c99 plan_once.c $(pkg-config --cflags --libs lanefold) -o plan_once
 */
#include <lanefold/c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { kP = 40, kR = 30, kM = 8, kBatches = 100 };

static float queries[kP][kM];
static float points[kR][kM];

static void check(lf_status status) {
  if (status == LF_OK) return;
  fprintf(stderr, "%s\n", lf_last_error());
  exit(EXIT_FAILURE);
}

/* Small whole numbers, whose distances are exact. */
static void fill(float (*rows)[kM], int count) {
  for (int i = 0; i < count; ++i)
    for (int k = 0; k < kM; ++k) rows[i][k] = (float)(rand() % 100);
}

static int count_wrong(const float* dist) {
  int wrong = 0;
  for (int pair = 0; pair < kP * kR; ++pair) {
    int exact = 0;
    for (int k = 0; k < kM; ++k) exact += abs((int)(queries[pair / kR][k] - points[pair % kR][k]));
    wrong += dist[pair] != (float)exact;
  }
  return wrong;
}

int main(void) {
  int64_t x1_shape[] = {kP, kM};
  int64_t x2_shape[] = {kR, kM};
  const DLDevice cpu = {kDLCPU, 0};
  const DLDataType float32 = {kDLFloat, 32, 1};
  DLTensor x1 = {.data = queries, .device = cpu, .ndim = 2, .dtype = float32, .shape = x1_shape};
  DLTensor x2 = {.data = points, .device = cpu, .ndim = 2, .dtype = float32, .shape = x2_shape};
  const DLTensor* inputs[] = {&x1, &x2};
  lf_operands operands = {.inputs = inputs, .input_count = 2};
  const lf_attribute p = {.name = "p", .kind = LF_REAL, .real = 1};
  lf_plan* plan;
  check(lf_plan_create("cdist", &operands, &p, 1, &plan));

  DLTensor out;
  size_t bytes;
  check(lf_plan_output(plan, 0, &out));
  check(lf_plan_workspace_size(plan, &bytes));
  out.data = malloc((size_t)(out.shape[0] * out.shape[1]) * sizeof(float));
  void* workspace = malloc(bytes);
  const DLTensor* outputs[] = {&out};
  operands.outputs = outputs;
  operands.output_count = 1;

  int wrong = 0;
  fill(points, kR);
  for (int batch = 0; batch < kBatches; ++batch) {
    fill(queries, kP);
    check(lf_plan_run(plan, &operands, workspace, bytes, NULL));
    wrong += count_wrong(out.data);
  }
  free(workspace);
  free(out.data);
  lf_plan_destroy(plan);

  printf("lanefold %s, %d batches: %d wrong distances\n", lf_version(), kBatches, wrong);
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
