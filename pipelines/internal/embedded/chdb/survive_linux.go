package chdb

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"syscall"
	"unsafe"
)

// surviveBadConnections keeps one failed connection from ending the engine.
//
// `clickhouse local` aborts on any exception that leaves a thread. As a server
// it meets one whenever a client names an unknown database or user, or vanishes
// at the wrong moment. A real server closes that connection and goes on, and so
// does the base class of the handler that aborts. No setting chooses between
// them, so this gives the handler its base class's methods, in this process's
// copy of the library. The tables are found by the C++ ABI's type information.
//
// Entry is where the library's exported function of that name was loaded.
func surviveBadConnections(path, name string, entry unsafe.Pointer) error {
	constants, tables, err := loadedSections(path, name, entry)
	if err != nil {
		return err
	}
	word := func(at int) uint64 { return binary.NativeEndian.Uint64(tables[at:]) }
	find := func(words ...uint64) int {
		pattern, _ := binary.Append(nil, binary.NativeEndian, words) // cannot fail for numbers
		return bytes.Index(tables, pattern)
	}
	// A type's record is (class of record, name, base type). A method table is
	// (0, type, two destructors, methods).
	const recordName, recordBase, methodsStart, methodsEnd = 8, 16, 4 * 8, 7 * 8
	notFound := errors.New("its error handler is not where this release expects it")
	typeName := bytes.Index(constants, []byte("19KillingErrorHandler\x00"))
	if typeName < 0 {
		return notFound
	}
	record := find(address(constants[typeName:])) - recordName
	if record < 0 {
		return notFound
	}
	killing, base := find(0, address(tables[record:])), find(0, word(record+recordBase))
	if killing < 0 || base < 0 {
		return notFound
	}
	return overwrite(tables[killing+methodsStart:killing+methodsEnd], tables[base+methodsStart:base+methodsEnd])
}

// loadedSections returns the memory of the library's strings and of its method tables.
func loadedSections(path, name string, entry unsafe.Pointer) (constants, tables []byte, err error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	i := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == name })
	rodata, relro := file.Section(".rodata"), file.Section(".data.rel.ro")
	if i < 0 || rodata == nil || relro == nil {
		return nil, nil, errors.Join(errors.New("its sections are not as this release expects"), err)
	}
	memory := func(s *elf.Section) []byte {
		return unsafe.Slice((*byte)(unsafe.Add(entry, int(s.Addr)-int(symbols[i].Value))), s.Size)
	}
	return memory(rodata), memory(relro), nil
}

func address(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(&b[0]))) }

// overwrite copies into memory that the loader has made read-only.
func overwrite(target, source []byte) error {
	intoPage := int(address(target)) % os.Getpagesize()
	pages := unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(&target[0]), -intoPage)), intoPage+len(target))
	if err := syscall.Mprotect(pages, syscall.PROT_READ|syscall.PROT_WRITE); err != nil {
		return err
	}
	copy(target, source)
	return syscall.Mprotect(pages, syscall.PROT_READ)
}
