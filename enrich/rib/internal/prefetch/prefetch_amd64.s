#include "textflag.h"

TEXT ·Each(SB), NOSPLIT, $0-56
	MOVQ words_base+0(FP), AX
	MOVQ at_base+24(FP), BX
	MOVQ at_len+32(FP), CX
	MOVQ skip+48(FP), DX
	LEAQ (AX)(DX*4), AX
	TESTQ CX, CX
	JZ done
next:
	MOVL (BX), DX
	PREFETCHT0 (AX)(DX*4)
	ADDQ $4, BX
	DECQ CX
	JNZ next
done:
	RET
