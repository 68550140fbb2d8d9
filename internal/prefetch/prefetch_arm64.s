//go:build !purego

#include "textflag.h"

TEXT ·each(SB), NOSPLIT, $0-40
	MOVD base+0(FP), R0
	MOVD size+8(FP), R4
	MOVD at_base+16(FP), R1
	MOVD at_len+24(FP), R2
	CBZ R2, done
next:
	MOVWU.P 4(R1), R3
	MUL R4, R3
	ADD R0, R3
	PRFM (R3), PLDL1KEEP
	SUB $1, R2
	CBNZ R2, next
done:
	RET

TEXT ·targets(SB), NOSPLIT, $0-24
	MOVD pointers_base+0(FP), R1
	MOVD pointers_len+8(FP), R2
	CBZ R2, done
next:
	MOVD.P 8(R1), R3
	PRFM (R3), PLDL1KEEP
	SUB $1, R2
	CBNZ R2, next
done:
	RET
