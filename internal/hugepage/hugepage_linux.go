package hugepage

import "golang.org/x/sys/unix"

// advise asks for huge pages under a new array. It is only a hint: a kernel that
// refuses it leaves small pages.
//
// Memory that the heap has used before is on small pages already. The pages that
// lie wholly within the array are given back, which changes nothing, since it holds
// only zeros. The two at its ends hold other data too, so the kernel copies them.
func advise(start, size uintptr) {
	const within = pageSize - 1
	end := start + size
	first, last := start&^within, (end-1)&^within
	if !madvise(first, last+pageSize, unix.MADV_HUGEPAGE) {
		return
	}
	if from, to := (start+within)&^within, end&^within; from < to {
		madvise(from, to, unix.MADV_DONTNEED)
	}
	madvise(first, first+pageSize, unix.MADV_COLLAPSE)
	madvise(last, last+pageSize, unix.MADV_COLLAPSE)
}

// madvise takes addresses, since no slice may reach beyond its array.
func madvise(from, to, advice uintptr) (ok bool) {
	_, _, errno := unix.Syscall(unix.SYS_MADVISE, from, to-from, advice)
	return errno == 0
}
