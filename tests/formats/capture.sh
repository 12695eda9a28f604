#!/usr/bin/env bash
# Have this tree's code write a new set of samples: tests/formats/capture.sh RELEASE
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/../../scripts/lib/common.sh"

[[ $# = 1 && $1 = [0-9]* ]] || fail "name the release that first writes these formats, such as 1.1"
samples=$root/tests/formats/samples/$1
[ ! -e "$samples" ] || fail "$samples exists, and a release's samples never change; name a later release"

need "${build_packages[@]}" "${test_packages[@]}" "${server_packages[@]}" libfaketime
build test --enable-werror
quietly make -C "$root/build/test" tests/formats/test_formats
start_sandbox
"$root/scripts/sandbox" rabbitmq up --tls >/dev/null

# The writers' clocks are set back past every expiry, so that a sample behaves today as it will years from now.
clock=("LD_PRELOAD=$(dpkg -L libfaketime | grep MT.so)" FAKETIME=-3y FAKETIME_DONT_FAKE_MONOTONIC=1)
if ! env "${clock[@]}" "$root/build/test/tests/formats/test_formats" --capture "$samples"; then
    rm -rf "$samples"
    fail "the capture failed, and nothing was kept"
fi
find "$samples" -type f -size +16k -exec gzip -9n {} +
