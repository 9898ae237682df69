#include <pthread.h>
#include <unistd.h>
extern "C" int printf(const char*, ...);

extern "C" void cpp_pause() { usleep(20000); }

extern "C" void cpp_run_threads(long (*work)(long), long* count) {
  struct Job { long (*work)(long); long id, result; pthread_t thread; } jobs[4];
  for (long id = 0; id < 4; id++) {
    jobs[id] = {work, id};
    auto start = [](void* p) -> void* { auto job = static_cast<Job*>(p); job->result = job->work(job->id); return p; };
    pthread_create(&jobs[id].thread, nullptr, start, &jobs[id]);
  }
  cpp_pause();
  for (int i = 0; i < 500000; i++) __atomic_fetch_add(count, 1, __ATOMIC_SEQ_CST);
  for (Job& job : jobs) {
    pthread_join(job.thread, nullptr);
    printf("thread %ld gives %ld\n", job.id, job.result);
  }
}

#ifdef ALL_CPP
#include <atomic>
long count;
std::atomic<unsigned char> narrow;
std::atomic<long> locked_count;
int builds;
thread_local long mine = 1000;

long work(long id) {
  static long once = (builds++, cpp_pause(), 42);
  for (int i = 0; i < 20000; i++) __atomic_fetch_add(&count, 4, __ATOMIC_SEQ_CST), narrow--, mine += id, locked_count++;
  return mine + once;
}

int main() {
  cpp_run_threads(work, &count);
  printf("count %ld, narrow %d, locked %ld, builds %d, main's own %ld\n", count, narrow.load(), locked_count.load(), builds, mine);
}
#endif
