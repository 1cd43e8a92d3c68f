// Recordings get mailed around. These refuse what would make SQLite do more than read the file.
#pragma once

#include <string>

#include "recording/database.h"

namespace ebbline::recording {

// Before it is opened. Throws Error if opening it would touch a file other than its own journal.
void inspect_files(const std::string& path);

// Throws Error if reading a table would compute anything.
void inspect_schema(Database& database);

}  // namespace ebbline::recording
