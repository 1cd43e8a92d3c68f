#include "agent/runtimes/jvm/origins.h"

namespace ebbline::agent::jvm {
namespace {

// For methods of the JDK's own final classes, so that none of the job's code runs.
jobject ask(JNIEnv* jni, jobject object, const char* type, const char* name, const char* form) {
  if (object == nullptr || jni->ExceptionCheck() != JNI_FALSE) return nullptr;
  jclass owner = jni->FindClass(type);
  jmethodID method = owner != nullptr ? jni->GetMethodID(owner, name, form) : nullptr;
  jobject answer =
      method != nullptr ? jni->CallNonvirtualObjectMethod(object, owner, method) : nullptr;
  return jni->ExceptionCheck() == JNI_FALSE ? answer : nullptr;
}

// "com/example/" for com/example/training/Trainer.
std::string_view publisher_of(std::string_view name) {
  const std::string_view package = name.substr(0, name.rfind('/') + 1);
  const std::size_t second = package.find('/', package.find('/') + 1);
  return second == std::string_view::npos ? package : package.substr(0, second + 1);
}

}  // namespace

Text origin_of(JNIEnv* jni, jclass type) {
  Text origin;
  jobject loader = nullptr;
  if (g_tools->GetClassLoader(type, &loader) != JVMTI_ERROR_NONE || loader == nullptr)
    return origin;
  jobject domain = ask(jni, type, "java/lang/Class", "getProtectionDomain",
                       "()Ljava/security/ProtectionDomain;");
  jobject source = ask(jni, domain, "java/security/ProtectionDomain", "getCodeSource",
                       "()Ljava/security/CodeSource;");
  jobject place = ask(jni, source, "java/security/CodeSource", "getLocation", "()Ljava/net/URL;");
  auto* path =
      static_cast<jstring>(ask(jni, place, "java/net/URL", "getPath", "()Ljava/lang/String;"));
  if (const char* letters = path != nullptr ? jni->GetStringUTFChars(path, nullptr) : nullptr) {
    origin += letters;
    jni->ReleaseStringUTFChars(path, letters);
  }
  jni->ExceptionClear();
  return origin;
}

OwnPackages::OwnPackages(JNIEnv* jni) {
  const LocalFrame locals(jni);
  jclass launcher = jni->FindClass("sun/launcher/LauncherHelper");
  jfieldID field = launcher != nullptr
                       ? jni->GetStaticFieldID(launcher, "appClass", "Ljava/lang/Class;")
                       : nullptr;
  if (jobject main = field != nullptr ? jni->GetStaticObjectField(launcher, field) : nullptr)
    main_class_ = class_name(static_cast<jclass>(main));
}

bool OwnPackages::contain(std::string_view class_name) const {
  const std::string_view publisher = publisher_of(class_name);
  return publisher.empty() || publisher == publisher_of(main_class_.view());
}

bool is_own(JNIEnv* jni, std::string_view class_name, std::string_view origin) {
  return origin.ends_with(".java") || (origin.ends_with('/') && !origin.ends_with(".jar!/")) ||
         (!origin.empty() && OwnPackages(jni).contain(class_name));
}

}  // namespace ebbline::agent::jvm
