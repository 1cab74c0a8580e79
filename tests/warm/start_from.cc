// Does one awkward thing, named by its argument, while the GPU starts.
#include <glowplug.h>
#include <sys/wait.h>

#include <string>

int main(int, char** arguments) try {
  const std::string what = arguments[1];
  const auto gpu = glowplug::start(0, [what] {
    if (what == "rehearse") throw std::runtime_error("from the rehearsal");
  });
  usleep(100000);
  if (what == "exit") return 0;
  if (what == "change") setenv("CUDA_VISIBLE_DEVICES", "7", 1);
  int status = -1;
  if (what == "fork" && fork() != 0) wait(&status);
  printf("child %d, ready %d\n", status, gpu.wait());
} catch (const std::exception& error) {
  puts(error.what());
}
