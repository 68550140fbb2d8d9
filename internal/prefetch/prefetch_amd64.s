//go:build !purego

#include "textflag.h"

TEXT ·each(SB), NOSPLIT, $0-40
	MOVQ base+0(FP), AX
	MOVQ size+8(FP), SI
	MOVQ at_base+16(FP), BX
	MOVQ at_len+24(FP), CX
	TESTQ CX, CX
	JZ done
next:
	MOVL (BX), DX
	IMULQ SI, DX
	PREFETCHT0 (AX)(DX*1)
	ADDQ $4, BX
	DECQ CX
	JNZ next
done:
	RET

TEXT ·targets(SB), NOSPLIT, $0-24
	MOVQ pointers_base+0(FP), BX
	MOVQ pointers_len+8(FP), CX
	TESTQ CX, CX
	JZ done
next:
	MOVQ (BX), DX
	PREFETCHT0 (DX)
	ADDQ $8, BX
	DECQ CX
	JNZ next
done:
	RET
