/* Reads its input while the GPU starts. */
#include <glowplug.h>
#include <stdio.h>

int main(void) {
  glowplug_gpu* gpu = glowplug_start(0, NULL, NULL);

  long lines = 0;
  for (int letter; (letter = getchar()) != EOF;) lines += letter == '\n';

  const glowplug_status status = glowplug_wait(gpu);
  printf("%ld lines; %s\n", lines, glowplug_message(gpu));
  /* CUDA calls from here on find their context made. */
  return status == GLOWPLUG_READY || status == GLOWPLUG_NO_GPU ? 0 : 1;
}
