// The native methods of ebbline.Native.
#include <jni.h>

#include <array>
#include <cstring>
#include <memory>
#include <new>

#include "ebbline/pool.h"

namespace {

struct JavaPool {
  JavaVM* vm = nullptr;
  jobject collector = nullptr;  // an IntConsumer, or null
  ebbline_pool* pool = nullptr;
};

ebbline_pool* pool_of(jlong owner) { return reinterpret_cast<JavaPool*>(owner)->pool; }

bool check(JNIEnv* env, ebbline_pool_status status) {
  if (status == EBBLINE_POOL_OK) return true;
  const char* type =
      status == EBBLINE_POOL_OUT_OF_MEMORY      ? "java/lang/OutOfMemoryError"
      : status == EBBLINE_POOL_INVALID_ARGUMENT ? "java/lang/IllegalArgumentException"
      : status == EBBLINE_POOL_UNSUPPORTED      ? "java/lang/UnsupportedOperationException"
                                                : "java/lang/IllegalStateException";
  if (jclass found = env->FindClass(type)) env->ThrowNew(found, ebbline_pool_error());
  return false;
}

// The pool calls it on the thread that needs memory, and that came from Java.
void collect(void* context, int depth) {
  const auto* owner = static_cast<JavaPool*>(context);
  JNIEnv* env = nullptr;
  if (owner->vm->GetEnv(reinterpret_cast<void**>(&env), JNI_VERSION_1_8) != JNI_OK) return;
  jclass type = env->GetObjectClass(owner->collector);
  env->CallVoidMethod(owner->collector, env->GetMethodID(type, "accept", "(I)V"), depth);
  // The request goes on, and fails with its own error if memory is still short.
  env->ExceptionClear();
  env->DeleteLocalRef(type);
}

class Text {
 public:
  Text(JNIEnv* env, jstring text)
      : env_(env), text_(text), characters_(env->GetStringUTFChars(text, nullptr)) {}
  Text(const Text&) = delete;
  ~Text() {
    if (characters_ != nullptr) env_->ReleaseStringUTFChars(text_, characters_);
  }
  // Null if an OutOfMemoryError is pending.
  const char* get() const { return characters_; }

 private:
  JNIEnv* env_;
  jstring text_;
  const char* characters_;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses, misc-unused-parameters)
#define METHOD(result, name, ...)                                                              \
  extern "C" JNIEXPORT result JNICALL Java_ebbline_Native_##name([[maybe_unused]] JNIEnv* env, \
                                                                 jclass, __VA_ARGS__)

METHOD(jlong, create, jint device, jstring name, jlong soft_limit, jlong hard_limit, jlong headroom,
       jint retention, jint idle_steps, jdouble budget, jobject collector) {
  const Text text(env, name);
  std::unique_ptr<JavaPool> owner(new (std::nothrow) JavaPool);
  if (text.get() == nullptr || owner == nullptr) return 0;
  const ebbline_pool_options options{.struct_size = sizeof options,
                                     .name = text.get(),
                                     .soft_limit = static_cast<std::uint64_t>(soft_limit),
                                     .hard_limit = static_cast<std::uint64_t>(hard_limit),
                                     .headroom = static_cast<std::uint64_t>(headroom),
                                     .retention = static_cast<std::uint32_t>(retention),
                                     .idle_steps = static_cast<std::uint32_t>(idle_steps),
                                     .collector = collector != nullptr ? collect : nullptr,
                                     .collector_context = owner.get(),
                                     .collection_budget = budget};
  if (!check(env, device < 0 ? ebbline_pool_create_host(&options, &owner->pool)
                             : ebbline_pool_create_cuda(device, 0, &options, &owner->pool))) {
    return 0;
  }
  env->GetJavaVM(&owner->vm);
  owner->collector = env->NewGlobalRef(collector);
  return reinterpret_cast<jlong>(owner.release());
}

METHOD(void, destroy, jlong owner) {
  const std::unique_ptr<JavaPool> dead(reinterpret_cast<JavaPool*>(owner));
  ebbline_pool_destroy(dead->pool);
  env->DeleteGlobalRef(dead->collector);
}

METHOD(jlong, allocate, jlong owner, jlong size, jlong stream, jlong scope) {
  const ebbline_pool_request request{.struct_size = sizeof request,
                                     .stream = reinterpret_cast<void*>(stream),
                                     .scope = static_cast<ebbline_pool_scope>(scope)};
  ebbline_pool_block block{};
  check(env, ebbline_pool_allocate(pool_of(owner), size, &request, &block));
  return static_cast<jlong>(block.handle);
}

METHOD(jboolean, free, jlong owner, jlong handle) {
  return ebbline_pool_free(pool_of(owner), handle) == EBBLINE_POOL_OK;
}

METHOD(jlong, address, jlong owner, jlong handle) {
  ebbline_pool_block block{};
  check(env, ebbline_pool_get(pool_of(owner), handle, &block));
  return reinterpret_cast<jlong>(block.address);
}

METHOD(jobject, view, jlong address, jint size) {
  return env->NewDirectByteBuffer(reinterpret_cast<void*>(address), size);
}

METHOD(void, keep, jlong owner, jlong handle, jlong scope) {
  check(env, ebbline_pool_keep(pool_of(owner), handle, scope));
}

METHOD(void, recordStream, jlong owner, jlong handle, jlong stream) {
  check(env, ebbline_pool_record_stream(pool_of(owner), handle, reinterpret_cast<void*>(stream)));
}

METHOD(void, retireStream, jlong owner, jlong stream) {
  check(env, ebbline_pool_retire_stream(pool_of(owner), reinterpret_cast<void*>(stream)));
}

// A virtual thread moves between the system's threads, so Java tracks the current scope.
METHOD(jlong, openScope, jlong owner, jstring name, jboolean is_step) {
  const Text text(env, name);
  const std::uint32_t flags = EBBLINE_POOL_SCOPE_DETACHED | (is_step ? EBBLINE_POOL_SCOPE_STEP : 0);
  ebbline_pool_scope scope = 0;
  if (text.get() != nullptr)
    check(env, ebbline_pool_open_scope(pool_of(owner), text.get(), flags, &scope));
  return static_cast<jlong>(scope);
}

METHOD(void, closeScope, jlong owner, jlong scope) {
  check(env, ebbline_pool_close_scope(pool_of(owner), scope));
}

METHOD(jlong, reclaim, jlong owner, jboolean with_garbage) {
  std::uint64_t released = 0;
  check(env, ebbline_pool_reclaim(pool_of(owner), with_garbage ? EBBLINE_POOL_RECLAIM_GARBAGE : 0,
                                  &released));
  return static_cast<jlong>(released);
}

METHOD(void, stats, jlong owner, jlongArray fields) {
  ebbline_pool_stats stats{.struct_size = sizeof stats};
  std::array<jlong, sizeof stats / sizeof(jlong)> words{};
  if (!check(env, ebbline_pool_get_stats(pool_of(owner), &stats))) return;
  std::memcpy(words.data(), &stats, sizeof stats);
  env->SetLongArrayRegion(fields, 0, env->GetArrayLength(fields), &words[1]);
}
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses, misc-unused-parameters)
