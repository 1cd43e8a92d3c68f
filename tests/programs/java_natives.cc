// The native methods of Jobs.java: one calls back into Java, and the other loses a block.
#include <jni.h>

#include <cstdlib>

void* volatile g_block;

// NOLINTBEGIN(readability-identifier-naming): the JVM asks for these names.
extern "C" void Java_Jobs_inner(JNIEnv* /*jni*/, jclass /*type*/) {
  g_block = std::malloc(70'000);  // LEAK
}

extern "C" void Java_Jobs_outer(JNIEnv* jni, jclass type) {
  jni->CallStaticVoidMethod(type, jni->GetStaticMethodID(type, "calledBack", "()V"));
  g_block = nullptr;
}
// NOLINTEND(readability-identifier-naming)
