// Usage: program SNAPSHOT CASE [ARGUMENT]. It sets the case up and saves itself. Resumed, it checks the case, and
// prints "resumed". If it was to be resumed and is not, it has no arguments, and shows that it still works.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(9)))

enum { page = 4096, mebibyte = 1 << 20, resumed = 1, wipe_on_fork = 18 };

static const char* argument;
static char* memory;
static char* other;

static void* harness(const char* name) {
  return dlsym(RTLD_DEFAULT, name);
}

static char* map(size_t bytes, int protection, int flags, int file) {
  char* start = mmap(NULL, bytes, protection, flags | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
  CHECK(start != MAP_FAILED);
  return start;
}

static char* map_private(size_t bytes) {
  return map(bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1);
}

static size_t read_file(const char* path, char* text, size_t room) {
  FILE* file = fopen(path, "r");
  CHECK(file != NULL);
  const size_t length = fread(text, 1, room, file);
  fclose(file);
  return length;
}

static int status_of_child(void (*work)(void)) {
  int status = -1;
  const pid_t child = fork();
  if (child == 0) work(), _exit(0);
  CHECK(waitpid(child, &status, 0) == child);
  return status;
}

static void nothing(void) {}

static void* churn(void* unused) {
  enum { count = 20000 };
  char** blocks = malloc(count * sizeof *blocks);
  for (int index = 0; index < count; ++index) memset(blocks[index] = malloc(400), index, 400);
  for (int index = 0; index < count; ++index) {
    CHECK(blocks[index][399] == (char)index);
    free(blocks[index]);
  }
  free(blocks);
  return unused;
}

static void fill_heap(void) {
  for (int index = 0; index < 3000; ++index) strcpy(memory = malloc(1000), "kept");
}

static void check_heap(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, churn, NULL) == 0);
  churn(NULL);
  CHECK(pthread_join(thread, NULL) == 0);
  CHECK(strcmp(memory, "kept") == 0);
  CHECK(sbrk(0) == (void*)syscall(SYS_brk, 0));
}

static void fill_large_block(void) {
  memset(memory = malloc(mebibyte), 7, mebibyte);
}

static void check_realloc(void) {
  memory = realloc(memory, 32 * mebibyte);
  memset(memory + mebibyte, 8, 31 * mebibyte);
  CHECK(memory[0] == 7 && memory[mebibyte - 1] == 7 && ((volatile char*)memory)[32 * mebibyte - 1] == 8);
}

static void fill_mapping(void) {
  memset(memory = map_private(8 * page), 7, 8 * page);
}

static void check_discarding(void) {
  for (int round = 0; round < 2; ++round) {
    CHECK(madvise(memory + page, 2 * page, MADV_DONTNEED) == 0);
    CHECK(memory[0] == 7 && memory[page] == 0 && memory[3 * page - 1] == 0 && memory[3 * page] == 7);
    memory[page] = 1;
  }
}

static void check_growing(void) {
  memory = mremap(memory, 8 * page, 32 * mebibyte, MREMAP_MAYMOVE);
  CHECK(memory != MAP_FAILED && memory[0] == 7 && memory[8 * page - 1] == 7);
  CHECK(memory[8 * page] == 0 && memory[32 * mebibyte - 1] == 0);
}

static void reserve(void) {
  memory = map(atol(argument) << 30, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE, -1);
  other = map(1UL << 28, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, -1);
  strcpy(other + (1 << 24), "hidden");
  CHECK(mprotect(other, 1UL << 28, PROT_NONE) == 0);
}

static void read_other(void) {
  CHECK(*(volatile char*)(other + (1 << 24)) == 0);
}

static void check_clocks(void);

// If they take terabytes, the new vDSO most likely lay there.
static void check_reservations(void) {
  check_clocks();
  CHECK(WTERMSIG(status_of_child(read_other)) == SIGSEGV);
  CHECK(mprotect(other, 1UL << 28, PROT_READ) == 0 && strcmp(other + (1 << 24), "hidden") == 0);
  CHECK(mprotect(memory + (1 << 30), page, PROT_READ) == 0 && memory[1 << 30] == 0);
}

static void mark(void) {
  memset(memory = map_private(3 * page), 7, 3 * page);
  CHECK(madvise(memory, page, wipe_on_fork) == 0);
  CHECK(madvise(memory + page, page, MADV_DONTFORK) == 0);
  CHECK(madvise(memory + 2 * page, page, MADV_DONTDUMP) == 0);
}

static int has_flag(const char* start, const char* flag) {
  static char text[1 << 18];
  char heading[32];
  text[read_file("/proc/self/smaps", text, sizeof text - 1)] = '\0';
  sprintf(heading, "\n%lx-", (unsigned long)start);
  const char* flags = strstr(strstr(text, heading), "VmFlags:");
  return memmem(flags, strcspn(flags, "\n"), flag, 3) != NULL;
}

static void check_marks(void) {
  CHECK(memory[0] == 0 && memory[page] == 7 && memory[2 * page] == 7);
  CHECK(has_flag(memory, " wf") && has_flag(memory + page, " dc") && has_flag(memory + 2 * page, " dd"));
}

// As glibc 2.42 does below each thread's stack. A kernel before 6.13 can only protect the page.
static void guard(void) {
  enum { install_guard = 102 };
  memory = map_private(5 * page);
  memory[page] = memory[3 * page] = 7;
  for (char* each = memory; each < memory + 3 * page; each += 2 * page)
    CHECK(madvise(each, page, install_guard) == 0 || mprotect(each, page, PROT_NONE) == 0);
}

static void check_guards(void) {
  CHECK(memory[page] == 7 && memory[3 * page] == 7 && memory[4 * page] == 0);
  for (char* each = memory; each < memory + 3 * page; each += 2 * page)
    CHECK(access(each, F_OK) != 0 && errno == EFAULT);
}

// The file has 100 pages of "x".
static void map_file(void) {
  const int file = open(argument, O_RDONLY);
  memory = map(110 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE, file);
  other = map(page, PROT_READ, MAP_SHARED, file);
  memory[50 * page] = 'y';
  memset(memory + 99 * page, 0, page);
  close(file);
}

static void map_deleted_file(void) {
  map_file();
  CHECK(unlink(argument) == 0);
}

static void check_file(void) {
  CHECK(other[0] == 'x' && memory[0] == 'x' && memory[98 * page] == 'x');
  CHECK(memory[50 * page] == 'y' && memory[99 * page] == 0);
}

static void share_memory(void) {
  map(page, PROT_READ | PROT_WRITE, MAP_SHARED, -1);
}

static void crash(void) {
  *(volatile char*)map(page, PROT_NONE, MAP_PRIVATE, -1) = 1;
}

static void crash_in_fork(void) {
  pthread_atfork(NULL, NULL, crash);
}

static int recurse(long bytes) {
  volatile char frame[page];
  frame[0] = 1;
  return bytes > 0 ? recurse(bytes - page) + frame[0] : 0;
}

static void check_stack(void) {
  const long wanted = atol(argument) * mebibyte;
  pthread_attr_t attributes;
  void* start;
  size_t bytes;
  CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0 &&
        pthread_attr_getstack(&attributes, &start, &bytes) == 0);
  CHECK((size_t)((char*)&bytes - (char*)start) < bytes && bytes > (size_t)wanted);
  CHECK(recurse(wanted) > 0);
}

__attribute__((noinline)) static void leave_secret_on_stack(void) {
  volatile char frame[16 * page];
  for (size_t index = 0; index < sizeof frame / 2; ++index) frame[index] = 'a' + index % 8;
}

static volatile sig_atomic_t caught;

static void note(int signal) {
  caught = signal;
}

static void handle_signals(void) {
  signal(SIGUSR1, note);
  signal(SIGHUP, note);
  signal(SIGUSR2, SIG_IGN);
  signal(SIGCHLD, SIG_IGN);
}

// The new process ignores SIGHUP.
static void check_signals(void) {
  raise(SIGUSR1);
  CHECK(caught == 0);
  ((void (*)(void))harness("harness_unblock"))();
  CHECK(caught == SIGUSR1);
  CHECK(signal(SIGHUP, SIG_DFL) == SIG_IGN && signal(SIGUSR2, SIG_DFL) == SIG_DFL);
}

static void round_upward(void) {
  fesetround(FE_UPWARD);
}

static void check_rounding(void) {
  volatile double one = 1, tiny = 1e-30;
  CHECK(fegetround() == FE_UPWARD && one + tiny > one);
}

static void check_clocks(void) {
  struct timespec quick, slow;
  struct timeval now;
  CHECK(clock_gettime(CLOCK_MONOTONIC, &quick) == 0 && syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &slow) == 0);
  CHECK(labs(slow.tv_sec - quick.tv_sec) < 60 && clock_getres(CLOCK_MONOTONIC, &quick) == 0);
  CHECK(gettimeofday(&now, NULL) == 0 && labs(time(NULL) - now.tv_sec) < 60 && sched_getcpu() >= 0);
}

static void* outlive(void* main_thread) {
  // This wakes only if the kernel knows where to clear the main thread's id.
  CHECK(pthread_join(*(pthread_t*)main_thread, NULL) == 0);
  puts("resumed");
  exit(0);
}

static void check_thread(void) {
  static pthread_t self, thread;
  pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
  CHECK(getpid() == ((long (*)(int))harness("harness_word"))(3) && getpid() == syscall(SYS_getpid));
  CHECK(pthread_mutex_lock(&mutex) == 0 && mutex.__data.__owner == getpid());
  CHECK(status_of_child(nothing) == 0);
  self = pthread_self();
  CHECK(pthread_create(&thread, NULL, outlive, &self) == 0);
  syscall(SYS_exit, 0);
}

static void check_cpu_and_robust_list(void) {
  cpu_set_t allowed, one;
  CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    if (CPU_ISSET(cpu, &allowed)) CHECK(sched_setaffinity(0, sizeof one, &one) == 0 && sched_getcpu() == cpu);
  }
  unsigned long list = 0, bytes = 0;
  CHECK(syscall(SYS_get_robust_list, 0, &list, &bytes) == 0 && list - pthread_self() < page);
}

// The new process is "/new/name", with NEW=value first in its environment.
static void check_start(void) {
  char text[32] = "", program[4096];
  CHECK(strcmp(program_invocation_name, "/new/name") == 0 && strcmp(program_invocation_short_name, "name") == 0);
  CHECK(strcmp(getenv("NEW"), "value") == 0 && getenv("OLD") == NULL && setenv("MORE", "1", 1) == 0);
  CHECK(read_file("/proc/self/cmdline", text, sizeof text) == 10 && strcmp(text, "/new/name") == 0);
  CHECK(read_file("/proc/self/environ", text, sizeof text) > 10 && strcmp(text, "NEW=value") == 0);
  CHECK(realpath("/proc/self/exe", program) != NULL && strcmp((char*)getauxval(AT_EXECFN), program) == 0);
  CHECK(getauxval(AT_UID) == getuid() && memcmp((char*)getauxval(AT_SYSINFO_EHDR), ELFMAG, SELFMAG) == 0);
  CHECK(((ElfW(Phdr)*)getauxval(AT_PHDR))->p_type == PT_PHDR);
  for (int file = 0; file < 64; ++file) CHECK((fcntl(file, F_GETFD) >= 0) == (file < 3));
}

static int number_in(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  return library != NULL ? ++*(int*)dlsym(library, "number") : -1;
}

static void load_first(void) {
  CHECK(number_in("./first.so") == 101);
}

// second.so now has the inode that first.so had.
static void check_renumbered(void) {
  CHECK(number_in("././first.so") == 102 && number_in("./second.so") == 201);
}

static void miss_library(void) {
  CHECK(number_in("first.so") == -1);
}

static void check_library_has_appeared(void) {
  CHECK(number_in("first.so") == 101);
}

// Since glibc 2.41 this keeps its state in the process.
static void draw_random(void) {
  unsigned (*draw)(void) = (unsigned (*)(void))harness("arc4random");
  if (draw != NULL) dprintf(STDOUT_FILENO, "%x%x\n", draw(), draw());
}

// Its system call lies across two pages.
extern char own_getpid[];
__asm__(".pushsection .text; .balign 4096; .skip 4093; own_getpid: mov $39, %eax; syscall; ret; .popsection");

// As gVisor does, with a table that the resumed process will not have.
static void rewrite_call(void) {
  char* call = argument != NULL ? map_private(2 * (size_t)page) : own_getpid;
  CHECK(mprotect(call - (size_t)call % page, 2 * (size_t)page, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
  memcpy(call, "\xff\x24\x25\x50\x00\x06", 7);
}

static void check_call(void) {
  CHECK(((int (*)(void))own_getpid)() == getpid());
}

static void stop(void) {
  raise(SIGSTOP);
}

static const struct {
  const char* name;
  void (*set_up)(void);
  void (*check)(void);
} cases[] = {
    {"heap", fill_heap, check_heap},
    {"realloc", fill_large_block, check_realloc},
    {"discarding", fill_mapping, check_discarding},
    {"growing", fill_mapping, check_growing},
    {"reservations", reserve, check_reservations},
    {"marks", mark, check_marks},
    {"guards", guard, check_guards},
    {"file", map_file, check_file},
    {"deleted", map_deleted_file, check_file},
    {"shared", share_memory, nothing},
    {"crash", crash_in_fork, nothing},
    {"stack", nothing, check_stack},
    {"secret", leave_secret_on_stack, nothing},
    {"signals", handle_signals, check_signals},
    {"rounding", round_upward, check_rounding},
    {"clocks", check_clocks, check_clocks},
    {"thread", nothing, check_thread},
    {"cpu", nothing, check_cpu_and_robust_list},
    {"start", nothing, check_start},
    {"renumbered", load_first, check_renumbered},
    {"appeared", miss_library, check_library_has_appeared},
    {"random", draw_random, draw_random},
    {"rewritten", rewrite_call, check_call},
    {"stop", nothing, stop},
};

int main(int count, char** arguments) {
  if (count < 3) {
    fill_heap();
    check_heap();
    return puts("bare") < 0;
  }
  size_t index = 0;
  while (strcmp(cases[index].name, arguments[2]) != 0) ++index;
  argument = arguments[3];
  cases[index].set_up();
  const int outcome = ((int (*)(const char*))harness("harness_save"))(arguments[1]);
  if (outcome != resumed) return outcome;
  cases[index].check();
  return puts("resumed") < 0;
}
