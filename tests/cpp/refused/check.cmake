# Compiles SOURCE with COMPILER, a command line. It must fail briefly, and every error must hold the words in
# the file's first line.
file(STRINGS ${SOURCE} first_line LIMIT_COUNT 1)
string(REGEX REPLACE "^// Expected: " "lanefold: " expected "${first_line}")
set(ENV{LC_ALL} C)
execute_process(COMMAND ${COMPILER} -fsyntax-only ${SOURCE} ERROR_VARIABLE output)

string(REPLACE ";" "," plain "${output}")
string(REGEX MATCHALL "error: [^\n]*" errors "${plain}")
string(REGEX MATCHALL "\n" lines "${plain}")
list(LENGTH errors error_count)
list(LENGTH lines line_count)
list(FILTER errors EXCLUDE REGEX "${expected}")
if(error_count EQUAL 0 OR errors OR line_count GREATER 40)
  message(FATAL_ERROR "Expected only '${expected}', in 40 lines or fewer, got:\n${output}")
endif()
