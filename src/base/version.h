// ORLOP_VERSION and MBEDTLS_PACKAGE_VERSION, string literals, and LIBRARY_VERSIONS, a list of
// {name, version} for the libraries in every binary. The build writes them; see docs/building.md.
#pragma once

#include <orlop_version.h>
