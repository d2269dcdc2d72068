#pragma once

#include <optional>

#include "tensor/binary_function.h"
#include "tensor/unary_function.h"

// Functions in double precision, with the same bits everywhere.
namespace kvant::core {

// Nothing, whatever `x` is, for a function that exists only in float32.
std::optional<double> float64_function(const UnaryFunction& function, double x);
double float64_arithmetic(BinaryOp op, double a, double b);

double float64_exp(double x);
double float64_log(double x);
// Exact for whole results below 2^53, which a logarithm could miss by enough to change their floor.
double float64_power(double base, double exponent);

}  // namespace kvant::core
