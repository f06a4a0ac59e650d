# shellcheck shell=bash
# The Autobahn test suite against /ws of "eddy http": all 517 cases, compression included,
# must pass strictly. The suite needs Python 2, which comes from conda-forge by micromamba.
#
# AUTOBAHN_PREFIX names a directory in which to keep that installation between runs.

step_autobahn() {
	local work server addr prefix cases part client clients=()
	install_packages jq
	work=$(mktemp -d)
	# shellcheck disable=SC2064 # the locals are gone by the time the trap runs
	trap "rm -rf '$work'" EXIT
	prefix=${AUTOBAHN_PREFIX:-$work/python}
	if [[ ! -x $prefix/bin/wstest ]]; then
		command -v micromamba >/dev/null || die "the Autobahn suite needs micromamba, to install Python 2"
		micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge python=2.7 pip
		"$prefix/bin/pip" install --quiet autobahntestsuite==25.10.1
	fi

	go build -o "$work/eddy" ./cmd/eddy
	"$work/eddy" http -port 0 2>"$work/log" &
	server=$!
	# shellcheck disable=SC2064 # as above
	trap "kill $server 2>/dev/null || true; rm -rf '$work'" EXIT
	for _ in {1..300}; do
		addr=$(grep -som1 'addr=[^ ]*' "$work/log") && break
		sleep 0.1
	done
	[[ $addr ]] || die "eddy http did not start: $(<"$work/log")"

	# Nearly all the time is Python's, in the compression cases, so three clients share them.
	for cases in '1.* 2.* 3.* 4.* 5.* 6.* 7.* 9.* 10.* 12.1.* 12.2.* 12.3.* 12.4.*' \
		'12.5.* 13.1.* 13.2.* 13.3.*' '13.4.* 13.5.* 13.6.* 13.7.*'; do
		part=$work/part${#clients[@]}
		jq -n --arg url "ws://${addr#addr=}/ws" --arg outdir "$part" --arg cases "$cases" \
			'{$outdir, servers: [{agent: "eddy", $url}], cases: ($cases | split(" ")), "exclude-cases": [], "exclude-agent-cases": {}}' \
			>"$part.json"
		"$prefix/bin/wstest" -m fuzzingclient -s "$part.json" -u 0 >"$part.log" 2>&1 &
		clients+=($!)
	done
	# shellcheck disable=SC2064 # as above
	trap "kill $server ${clients[*]} 2>/dev/null || true; rm -rf '$work'" EXIT
	for client in "${clients[@]}"; do
		wait "$client" || die "wstest failed: $(tail "$work"/part*.log)"
	done
	jq -s '{eddy: (map(.eddy) | add)}' "$work"/part*/index.json >"$work/index.json"
	autobahn_judge "$work/index.json"
	kill "$server"
	wait "$server" || die "eddy http did not drain: $(<"$work/log")"
}

# autobahn_judge reads the report, since wstest exits with 0 whatever it found. A case is
# INFORMATIONAL if the RFC leaves its outcome open.
autobahn_judge() {
	local count failed
	jq -r '.eddy | map(.behavior) | group_by(.)[] | "\(length) \(.[0])"' "$1"
	count=$(jq '.eddy | length' "$1")
	failed=$(jq -r '.eddy | to_entries[] | [.key, .value.behavior, .value.behaviorClose] |
		select(.[1:] - ["OK", "INFORMATIONAL"] != []) | join(" ")' "$1")
	[[ -z $failed ]] || die "Autobahn cases that did not pass:"$'\n'"$failed"
	((count == 517)) || die "Autobahn ran $count cases, not 517"
}
