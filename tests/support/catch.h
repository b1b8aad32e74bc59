#pragma once

// The one place that names Catch2's header, which differs between its major versions.
#include <catch2/catch.hpp>
