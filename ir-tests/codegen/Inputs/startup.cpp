extern "C" int answer();
int cxx_answer = answer();
