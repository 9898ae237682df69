thread_local long cxx_own = 70;
