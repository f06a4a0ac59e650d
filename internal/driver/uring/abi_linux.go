package uring

// The parts of the kernel's interface (linux/io_uring.h) that this driver uses.

const (
	setupSubmitAll = 1 << 7

	enterGetEvents = 1 << 0

	offsetRings = 0
	offsetSQEs  = 0x10000000

	opNop     = 0
	opSendmsg = 9
	opSend    = 26
	opRecv    = 27
)

type sqe struct {
	opcode   uint8
	_        [3]byte
	fd       int32
	_        uint64
	addr     uint64
	len      uint32
	opFlags  uint32
	userData uint64
	_        [24]byte
}

type cqe struct {
	userData uint64
	result   int32
	_        uint32
}

type setupParams struct {
	sqEntries, cqEntries, flags uint32
	_                           [7]uint32
	sq                          struct {
		head, tail, _, _, _, _, array uint32
		_                             [3]uint32
	}
	cq struct {
		head, tail, _, _, _, cqes uint32
		_                         [4]uint32
	}
}
