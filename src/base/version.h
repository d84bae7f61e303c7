// ORLOP_VERSION, a string literal, and LIBRARY_VERSIONS, a list of {name, version}. The build
// writes them; see docs/building.md.
#pragma once

#include <orlop_version.h>
