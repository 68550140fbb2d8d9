#include "textflag.h"

TEXT ·Each(SB), NOSPLIT, $0-56
	MOVD words_base+0(FP), R0
	MOVD at_base+24(FP), R1
	MOVD at_len+32(FP), R2
	MOVD skip+48(FP), R3
	ADD R3<<2, R0, R0
	CBZ R2, done
next:
	MOVWU.P 4(R1), R3
	ADD R3<<2, R0, R3
	PRFM (R3), PLDL1KEEP
	SUB $1, R2
	CBNZ R2, next
done:
	RET
