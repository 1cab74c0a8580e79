#pragma once

#include <string>

#include "warm/cache.hpp"
#include "warm/warm.hpp"

namespace glowplug {

std::string warm_text(const warm::Result& result);
std::string warm_json(const warm::Result& result);
std::string stocks_text(const warm::Stocks& stocks);
std::string stocks_json(const warm::Stocks& stocks);
std::string imported_text(const warm::Imported& imported);
std::string imported_json(const warm::Imported& imported);

}  // namespace glowplug
