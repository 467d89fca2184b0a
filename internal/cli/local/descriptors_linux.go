package local

import "golang.org/x/sys/unix"

// reservedDescriptors covers the default --max-sockets. The table takes 8 bytes for each.
const reservedDescriptors = 16_000

// growDescriptorTable spares a burst of new connections the table's doublings, each
// of which stalls every thread that opens a socket for about 10 ms.
func growDescriptorTable() {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return
	}
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, int(min(limit.Cur-1, reservedDescriptors))); err == nil {
		_ = unix.Close(fd) // the table never shrinks
	}
}
