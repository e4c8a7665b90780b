#!/usr/bin/env bash
# usage: fetch-source.sh PACKAGE FOLDER DPKG_DATABASE
# Fetches the source of an installed package. Few systems list source archives, so apt gets lists
# of its own for this.
set -euo pipefail

package=$1
# The system's own build of the package shows which archive to ask, even for another architecture's.
version=$(dpkg-query -W -f '${Version}' "$package")
source=$(dpkg-query --admindir="$3" -W -f '${source:Package}=${source:Version}' "$package")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/lists/partial" "$scratch/files"

# Prints nothing where apt's lists lack the installed version, as in a fresh container.
archive() {
    apt-cache "$@" madison "$package" |
        awk -v version="$version" '$3 == version && !found++ { sub("/", " ", $6); print "deb-src", $5, $6 }'
}

own=(-o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o "APT::Sandbox::User=$(id -un)")
line=$(archive)
if [[ ! $line ]]; then
    apt-get -qq "${own[@]}" update
    line=$(archive "${own[@]}")
fi
echo "${line:?no archive has $package $version; upgrade it}" >"$scratch/sources.list"
own+=(-o "Dir::Etc::SourceList=$scratch/sources.list" -o Dir::Etc::SourceParts=-)
apt-get -qq "${own[@]}" update
(cd "$scratch/files" && apt-get -qq "${own[@]}" source --download-only "$source")
rm -rf "$2"
mv "$scratch/files" "$2"
