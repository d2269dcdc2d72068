#pragma once

#include <memory>
#include <type_traits>
#include <utility>

namespace kvant::core {

template <class Signature>
class SharedFunction;

// Like std::function, but copies share one callable. Kernels capture large tables, and code to copy
// each of them would be 2% of the library.
template <class Result, class... Arguments>
class SharedFunction<Result(Arguments...)> {
 public:
  SharedFunction() = default;

  template <class Callable, class Kept = std::decay_t<Callable>>
    requires(!std::is_same_v<Kept, SharedFunction> && std::is_invocable_v<Kept&, Arguments...>)
  SharedFunction(Callable&& callable)
      : callable_(
            static_cast<void*>(new Kept(std::forward<Callable>(callable))),
            +[](void* kept) { delete static_cast<Kept*>(kept); }),
        call_([](void* kept, Arguments... arguments) -> Result {
          return (*static_cast<Kept*>(kept))(std::forward<Arguments>(arguments)...);
        }) {}

  explicit operator bool() const { return callable_ != nullptr; }
  Result operator()(Arguments... arguments) const {
    return call_(callable_.get(), std::forward<Arguments>(arguments)...);
  }

 private:
  std::shared_ptr<void> callable_;
  Result (*call_)(void*, Arguments...) = nullptr;
};

}  // namespace kvant::core
