package huge

import "syscall"

// advise is only a hint: a kernel that refuses it leaves small pages.
func advise(b []byte) { _ = syscall.Madvise(b, syscall.MADV_HUGEPAGE) }
