# shellcheck shell=bash
# Boots Debian's cloud kernels in emulated guests that have no network device and no disk.
# In each, an idle "eddy echo -backend uring" must cause no I/O wait, and the driver
# contract tests must pass. The guest's side is kernels.init.
#
# The kernels come from the machine's apt sources; Debian 12 has 6.12 in its security
# suite. They are kept in ${XDG_CACHE_HOME:-~/.cache}/eddy/kernels.

# Each entry selects the newest kernel of a series, below the version after "<" if there is
# one. Debian's 6.12.121 and its recent 6.1 kernels have IORING_ENTER_NO_IOWAIT as a backport.
# The 6.12 guest must lack it, or nothing would test how the driver waits without that flag.
kernels_series=(6.1 '6.12<6.12.121')
kernels_test_packages=(./internal/driver/uring ./internal/driver/ready)
kernels_guest_limit_seconds=600

step_kernels() {
	local cache=${XDG_CACHE_HOME:-$HOME/.cache}/eddy/kernels series package check failed=() sudo=()
	install_packages qemu-system-x86 busybox-static cpio
	kernels_dir=$(mktemp -d)
	trap 'rm -rf "$kernels_dir"' EXIT
	kernels_build_initramfs
	mkdir -p "$cache"

	for series in "${kernels_series[@]}"; do
		if ! package=$(kernels_fetch "$series" "$cache"); then
			# The package lists may be missing, or name a kernel that has since been replaced.
			((EUID == 0)) || sudo=(sudo)
			"${sudo[@]}" apt-get update -qq
			if ! package=$(kernels_fetch "$series" "$cache"); then
				failed+=("$series: neither apt nor $cache has such a cloud kernel")
				continue
			fi
		fi
		echo "--- $package"
		kernels_boot "$cache/$package" | tee "$kernels_dir/console" ||
			failed+=("$series: qemu failed, or ran for more than $kernels_guest_limit_seconds s")
		# qemu exits with 0 even after a kernel panic, so only the guest's own words count.
		grep -qx 'guest: finished' "$kernels_dir/console" || failed+=("$series: the guest did not reach the end")
		for check in idle contract; do
			grep -qx "guest: $check passed" "$kernels_dir/console" || failed+=("$series: the $check check did not pass")
		done
	done
	((${#failed[@]} == 0)) || die "kernels:$(printf '\n  %s' "${failed[@]}")"
}

kernels_build_initramfs() {
	local root=$kernels_dir/root package
	mkdir -p "$root"/{bin,dev,proc,sys,tests,tmp}
	cp /bin/busybox "$root/bin/"
	install -m 755 .ci/rigs/kernels.init "$root/init"
	export CGO_ENABLED=0 GOOS=linux GOARCH=amd64
	go build -o "$root/bin/eddy" ./cmd/eddy
	for package in "${kernels_test_packages[@]}"; do
		go test -c -o "$root/tests/" "$package"
	done
	(cd "$root" && find . | cpio --quiet --create --format newc --owner 0:0) >"$kernels_dir/initramfs"
}

# kernels_fetch prints the name of the newest package that matches an entry of kernels_series,
# and leaves its kernel in the cache under that name. Cached kernels count too, because Debian
# removes old packages. The function is called as a condition, so -e is off.
kernels_fetch() {
	local cache=$2 series below candidate package='' partial
	IFS='<' read -r series below <<<"$1"
	for candidate in $({ apt-cache pkgnames linux-image-; ls "$cache"; } | sort -V); do
		[[ $candidate == "linux-image-$series."*-cloud-amd64 ]] || continue
		if [[ -z $below ]] || dpkg --compare-versions "${candidate#linux-image-}" lt "$below"; then
			package=$candidate
		fi
	done
	[[ $package ]] || return
	if [[ ! -s $cache/$package ]]; then
		(cd "$kernels_dir" && apt-get download -qq "$package" >&2) || return
		partial=$cache/$package.$$
		dpkg-deb --fsys-tarfile "$kernels_dir/$package"_*.deb | tar -xO --wildcards './boot/vmlinuz-*' >"$partial" || return
		mv "$partial" "$cache/$package" || return
	fi
	echo "$package"
}

# kernels_boot runs a guest until it powers off, and prints its console. The kernel
# passes CI=true on to init, as an environment variable.
kernels_boot() {
	timeout --foreground --kill-after 10 "$kernels_guest_limit_seconds" qemu-system-x86_64 \
		-accel tcg,thread=multi -cpu max,-cx16,-la57 -smp 2 -m 1G \
		-nodefaults -nic none -display none -serial stdio -no-reboot \
		-kernel "$1" -initrd "$kernels_dir/initramfs" \
		-append 'console=ttyS0 quiet panic=-1 psi=1 CI=true' </dev/null | sed -u 's/\r$//'
}
