// A FUSE view of a folder that delays each request and counts requests and bytes. See slow_mount.py.
// Usage: slow_mount SOURCE MOUNTPOINT COUNTERS MICROSECONDS CACHE_SECONDS THREADS
#define FUSE_USE_VERSION 312
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static struct {
  atomic_ullong requests, bytes_read;
}* counters;
static unsigned delay;
static double cache_seconds;

// Pays for one request, and makes its path relative to the source folder.
static const char* request(const char* path) {
  ++counters->requests;
  if (delay) usleep(delay);
  return path && path[1] ? path + 1 : ".";
}

static int result(long value) {
  return value < 0 ? -errno : (int)value;
}

static void* on_init(struct fuse_conn_info* connection, struct fuse_config* config) {
  config->entry_timeout = config->attr_timeout = config->negative_timeout = cache_seconds;
  config->auto_cache = 1;
  config->use_ino = 1;
  connection->max_background = 128;
  connection->want &= ~FUSE_CAP_READDIRPLUS;
  return NULL;
}

static int on_getattr(const char* path, struct stat* status, struct fuse_file_info* file) {
  return result(lstat(request(path), status));
}

static int on_access(const char* path, int mode) {
  return result(access(request(path), mode));
}

static int on_readlink(const char* path, char* target, size_t size) {
  const int length = result(readlink(request(path), target, size - 1));
  if (length < 0) return length;
  target[length] = 0;
  return 0;
}

static int on_readdir(const char* path, void* list, fuse_fill_dir_t add, off_t offset, struct fuse_file_info* file,
                      enum fuse_readdir_flags flags) {
  DIR* folder = opendir(request(path));
  if (!folder) return -errno;
  for (struct dirent* entry; (entry = readdir(folder));) {
    add(list, entry->d_name, &(struct stat){.st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)}, 0, 0);
  }
  return closedir(folder);
}

static int on_create(const char* path, mode_t mode, struct fuse_file_info* file) {
  const int fd = result(open(request(path), file->flags & ~O_DIRECT, mode));
  file->fh = fd;
  return fd < 0 ? fd : 0;
}

static int on_open(const char* path, struct fuse_file_info* file) {
  return on_create(path, 0, file);
}

static int on_read(const char* path, char* bytes, size_t size, off_t offset, struct fuse_file_info* file) {
  request(path);
  const int count = result(pread(file->fh, bytes, size, offset));
  if (count > 0) counters->bytes_read += count;
  return count;
}

static int on_write(const char* path, const char* bytes, size_t size, off_t offset, struct fuse_file_info* file) {
  request(path);
  return result(pwrite(file->fh, bytes, size, offset));
}

static int on_release(const char* path, struct fuse_file_info* file) {
  return close(file->fh);
}

static int on_mkdir(const char* path, mode_t mode) {
  return result(mkdir(request(path), mode));
}

static int on_remove(const char* path) {
  return result(remove(request(path)));
}

static int on_rename(const char* from, const char* to, unsigned flags) {
  return result(renameat2(AT_FDCWD, request(from), AT_FDCWD, to + 1, flags));
}

static int on_chmod(const char* path, mode_t mode, struct fuse_file_info* file) {
  return result(chmod(request(path), mode));
}

static int on_truncate(const char* path, off_t size, struct fuse_file_info* file) {
  return result(truncate(request(path), size));
}

static int on_utimens(const char* path, const struct timespec times[2], struct fuse_file_info* file) {
  return result(utimensat(AT_FDCWD, request(path), times, AT_SYMLINK_NOFOLLOW));
}

static int on_statfs(const char* path, struct statvfs* status) {
  return result(statvfs(request(path), status));
}

int main(int count, char** arguments) {
  static const struct fuse_operations operations = {.init = on_init,
                                                    .getattr = on_getattr,
                                                    .access = on_access,
                                                    .readlink = on_readlink,
                                                    .readdir = on_readdir,
                                                    .create = on_create,
                                                    .open = on_open,
                                                    .read = on_read,
                                                    .write = on_write,
                                                    .release = on_release,
                                                    .mkdir = on_mkdir,
                                                    .unlink = on_remove,
                                                    .rmdir = on_remove,
                                                    .rename = on_rename,
                                                    .chmod = on_chmod,
                                                    .truncate = on_truncate,
                                                    .utimens = on_utimens,
                                                    .statfs = on_statfs};
  if (count != 7) return 2;
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  counters = mmap(NULL, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, open(arguments[3], O_RDWR), 0);
  delay = atoi(arguments[4]);
  cache_seconds = atof(arguments[5]);

  struct fuse_args options = FUSE_ARGS_INIT(1, arguments);
  struct fuse* mount = fuse_new(&options, &operations, sizeof operations, NULL);
  if (counters == MAP_FAILED || !mount || fuse_mount(mount, arguments[2]) || chdir(arguments[1])) return 1;
  fuse_set_signal_handlers(fuse_get_session(mount));
  puts("mounted");
  fflush(stdout);
#if FUSE_MINOR_VERSION >= 12
  struct fuse_loop_config* loop = fuse_loop_cfg_create();
  fuse_loop_cfg_set_max_threads(loop, atoi(arguments[6]));
#else
  struct fuse_loop_config* loop = &(struct fuse_loop_config){.max_idle_threads = atoi(arguments[6])};
#endif
  fuse_loop_mt(mount, loop);
  fuse_unmount(mount);
  return 0;
}
