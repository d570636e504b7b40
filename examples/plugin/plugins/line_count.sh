#!/bin/sh
# Fails unless `file` has `at_least` lines. It takes plain file names only; anything more wants a JSON parser.
set -eu

request=$(cat)
file=$(printf %s "$request" | sed -n 's/.*"file":"\([^"\\]*\)".*/\1/p')
at_least=$(printf %s "$request" | sed -n 's/.*"at_least":\([0-9]*\).*/\1/p')

echo "counting the lines of $file" >&2
lines=$(($(wc -l < "$file")))

if [ "$lines" -ge "$at_least" ]; then
    printf '{"rows": %d, "message": "%s has %d lines"}\n' "$lines" "$file" "$lines"
else
    printf '{"error": "%s has fewer than %d lines"}\n' "$file" "$at_least"
fi
