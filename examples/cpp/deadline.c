/* Stops a run that takes too long. docs/cpp.md quotes this program.
 *
 *   cc -std=c99 deadline.c $(pkg-config --cflags --libs lanefold) -o deadline
 */
#include <lanefold/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kMost = 1000000 };

static float points[kMost];
static float nearest[kMost];

static int before_deadline(void* deadline, int64_t done, int64_t total) {
  return done == total || time(NULL) < *(time_t*)deadline;
}

static lf_status run_for(int seconds, const lf_plan* plan, const lf_operands* operands,
                         void* workspace, size_t bytes) {
  time_t deadline = time(NULL) + seconds;
  return lf_plan_run_with_progress(plan, operands, workspace, bytes, NULL, before_deadline,
                                   &deadline);
}

static lf_status softmin_of_first(int64_t count, int seconds) {
  int64_t shape[] = {count, 1};
  const DLTensor x = {
      .data = points, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {kDLFloat, 32, 1}, .shape = shape};
  const DLTensor out = {
      .data = nearest, .device = x.device, .ndim = 1, .dtype = x.dtype, .shape = shape};
  const DLTensor* inputs[] = {&x, &x};
  const DLTensor* outputs[] = {&out};
  const lf_operands operands = {inputs, 2, outputs, 1};
  lf_plan* plan;
  size_t bytes = 0;
  lf_status status = lf_plan_create("softmin", &operands, NULL, 0, &plan);
  if (status == LF_OK) status = lf_plan_workspace_size(plan, &bytes);
  void* workspace = malloc(bytes);
  if (status == LF_OK) status = run_for(seconds, plan, &operands, workspace, bytes);
  free(workspace);
  lf_plan_destroy(plan);
  return status;
}

int main(void) {
  const lf_status few = softmin_of_first(100, 60);
  const lf_status many = softmin_of_first(kMost, 0);
  printf("Status %d with time to spare, and %d with none\n", (int)few, (int)many);
  return few == LF_OK && many == LF_CANCELLED ? EXIT_SUCCESS : EXIT_FAILURE;
}
