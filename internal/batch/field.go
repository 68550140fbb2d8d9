package batch

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/weirflow/weir/schemas"
)

// field is a column and where a flow keeps its value. Reading by offset lets one
// tight loop serve every column of a type; a call for each value would cost
// more than all the rest.
type field struct {
	name, typ string
	offset    uintptr // within the flow
	indirect  bool    // what lies there is a pointer, and the value is within its target
	inner     uintptr
}

// at returns the value that lies offset bytes into the struct at p.
func at[T, S any](p *S, offset uintptr) *T { return (*T)(unsafe.Add(unsafe.Pointer(p), offset)) }

// probe is a flow with every pointer set, on which a column's accessor shows where it reads.
type probe struct{ flow *schemas.Flow }

func newProbe() probe {
	p := probe{&schemas.Flow{}}
	for _, v := range reflect.ValueOf(p.flow).Elem().Fields() {
		if v.Kind() == reflect.Pointer {
			v.Set(reflect.New(v.Type().Elem()))
		}
	}
	return p
}

func (p probe) locate(c schemas.Column, value any) field {
	address := reflect.ValueOf(value).Pointer()
	within := func(pointer reflect.Value) bool { return address-pointer.Pointer() < pointer.Type().Elem().Size() }
	f, flow := field{name: c.Name, typ: c.Type}, reflect.ValueOf(p.flow)
	if within(flow) {
		f.offset = address - flow.Pointer()
		return f
	}
	for pointer, v := range flow.Elem().Fields() {
		if v.Kind() == reflect.Pointer && within(v) {
			f.offset, f.indirect, f.inner = pointer.Offset, true, address-v.Pointer()
			return f
		}
	}
	panic(fmt.Sprintf("column %s: its accessor computes a value; it must return the address of a field of the flow, or of a struct that the flow points to", c.Name))
}
