package hugepage

import "syscall"

// advise is only a hint: a kernel that refuses it leaves small pages. Memory that
// the heap has used before is on small pages already, so those are given back
// first. That changes nothing in b, which holds only zeros.
func advise(b []byte) {
	if syscall.Madvise(b, syscall.MADV_HUGEPAGE) == nil {
		_ = syscall.Madvise(b, syscall.MADV_DONTNEED)
	}
}
