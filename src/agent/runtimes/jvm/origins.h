// Where a class came from, and whether it is the user's own.
#pragma once

#include "agent/runtimes/jvm/api.h"

namespace ebbline::agent::jvm {

// The jar, folder or source file. Empty for the JDK's classes.
Text origin_of(JNIEnv* jni, jclass type);

// The packages of those who wrote the main class, such as com.example, and the unnamed one.
class OwnPackages {
 public:
  explicit OwnPackages(JNIEnv* jni);
  [[nodiscard]] bool contain(std::string_view class_name) const;

 private:
  Text main_class_;
};

// A jar's class is told by its package, since one jar may hold the dependencies too.
bool is_own(JNIEnv* jni, std::string_view class_name, std::string_view origin);

}  // namespace ebbline::agent::jvm
