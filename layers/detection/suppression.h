#pragma once

#include <algorithm>

#include "base/cancellation.h"
#include "tensor/math.h"

// The greedy choice of boxes that the detection layers share.
namespace kvant::core {

struct Box {
  float top = 0;
  float left = 0;
  float bottom = 0;
  float right = 0;

  // A box may be given by either pair of opposite corners.
  Box upright() const {
    return {min(top, bottom), min(left, right), max(top, bottom), max(left, right)};
  }
  float area() const { return (bottom - top) * (right - left); }
  // Intersection over union; 0 if either is empty.
  float overlap(const Box& other) const {
    if (!(area() > 0 && other.area() > 0)) return 0;
    const float height = min(bottom, other.bottom) - max(top, other.top);
    const float width = min(right, other.right) - max(left, other.left);
    const float common = max(height, 0.0F) * max(width, 0.0F);
    return common / (area() + other.area() - common);
  }
};

// Its score is never NaN.
struct Candidate {
  float score = 0;
  std::int32_t index = 0;
  std::int32_t picks_seen = 0;

  // Whether this one is picked later.
  bool operator<(const Candidate& other) const {
    return score != other.score ? score < other.score : index > other.index;
  }
};

struct PickedBox {
  Box box;
  float score = 0;
  std::int32_t index = 0;
};

struct Suppression {
  std::int64_t most_picks = 0;
  float overlap_limit = 0;
  bool skips_at_limit = false;
  // With a positive sigma, overlaps lower a score, which must stay above `score_floor`.
  float sigma = 0;
  float score_floor = -infinity;

  // Returns the number of picks. `box_of(index)` is asked only about candidates that get a turn.
  template <class BoxOf>
  std::int32_t run(Candidate* first, Candidate* end, PickedBox* picks, const BoxOf& box_of) const {
    std::int32_t count = 0;
    std::make_heap(first, end);
    while (first != end && count < most_picks && !is_cancelled()) {
      std::pop_heap(first, end);
      Candidate& next = end[-1];
      const Box box = box_of(next.index);
      const float score = next.score;
      if (!survives(next, box, picks, count)) {
        --end;
      } else if (next.score == score) {
        picks[count++] = {box, score, next.index};
        --end;
      } else {
        std::push_heap(first, end);
      }
    }
    return count;
  }

 private:
  bool survives(Candidate& next, const Box& box, const PickedBox* picks, std::int32_t count) const {
    for (std::int32_t i = count - 1; i >= next.picks_seen; --i) {
      const float overlap = box.overlap(picks[i].box);
      if (overlap > overlap_limit || (skips_at_limit && overlap == overlap_limit)) return false;
      if (!(sigma > 0)) continue;
      next.score *= math::exp(-0.5F / sigma * overlap * overlap);
      if (!(next.score > score_floor)) return false;
    }
    next.picks_seen = count;
    return true;
  }
};

}  // namespace kvant::core
