package api

import (
	"encoding/json"
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	module   = "github.com/weirflow/weir/"
	promised = "promised.txt"
)

var update = flag.Bool("update", false, "rewrite "+promised)

func TestExportedNamesAreThePromisedOnes(t *testing.T) {
	var lines []string
	for _, pkg := range publicPackages(t) {
		lines = append(lines, describe(t, pkg)...)
	}
	slices.Sort(lines)
	if *update {
		must(t, os.WriteFile(promised, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	}
	text, err := os.ReadFile(promised)
	must(t, err)
	want := strings.Split(strings.TrimSpace(string(text)), "\n")
	for _, line := range want {
		if !slices.Contains(lines, line) {
			t.Errorf("a promise is broken: %s", line)
		}
	}
	for _, line := range lines {
		if !slices.Contains(want, line) {
			t.Errorf("new, and `go test ./test/api -update` would promise it for good: %s", line)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

type listed struct {
	ImportPath, Name, Dir, Export string
	GoFiles                       []string
}

func list(t *testing.T, args ...string) (packages []listed) {
	cmd := exec.Command("go", append([]string{"list", "-json=ImportPath,Name,Dir,Export,GoFiles"}, args...)...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	must(t, err)
	for in := json.NewDecoder(strings.NewReader(string(out))); in.More(); {
		var p listed
		must(t, in.Decode(&p))
		packages = append(packages, p)
	}
	return packages
}

// publicPackages loads the compiler's view of each package that another module could import.
func publicPackages(t *testing.T) (packages []*types.Package) {
	var paths []string
	for _, p := range list(t, "../../...") {
		if !isInternal(p.ImportPath) && p.Name != "main" && len(p.GoFiles) > 0 {
			paths = append(paths, p.ImportPath)
		}
		for _, file := range p.GoFiles { // go test reruns a cached test only if a file that it looked at has changed
			_, err := os.Stat(filepath.Join(p.Dir, file))
			must(t, err)
		}
	}
	exports := map[string]string{}
	for _, p := range list(t, append([]string{"-export"}, paths...)...) {
		exports[p.ImportPath] = p.Export
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for _, path := range paths {
		pkg, err := compiled.Import(path)
		must(t, err)
		packages = append(packages, pkg)
	}
	return packages
}

// describe returns a line for each thing in a package that a program could depend on.
func describe(t *testing.T, pkg *types.Package) (lines []string) {
	add := func(format string, args ...any) {
		lines = append(lines, strings.TrimPrefix(pkg.Path(), module)+": "+fmt.Sprintf(format, args...))
	}
	qualify := func(other *types.Package) string {
		host, _, _ := strings.Cut(other.Path(), "/")
		if isInternal(other.Path()) || strings.Contains(host, ".") && !strings.HasPrefix(other.Path(), module) {
			t.Errorf("%s shows a type of %s, and so would promise it", pkg.Path(), other.Path())
		}
		if other == pkg {
			return ""
		}
		return other.Name()
	}
	format := func(of types.Type) string { return types.TypeString(unnamed(types.Unalias(of)), qualify) }
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch o := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			add("const %s %s = %s", name, format(o.Type()), o.Val().ExactString())
		case *types.TypeName:
			for _, line := range fieldsAndMethods(o, format) {
				add("type %s%s", name, line)
			}
		case *types.Func:
			add("func %s%s", name, strings.TrimPrefix(format(o.Type()), "func"))
		default:
			add("var %s %s", name, format(o.Type()))
		}
	}
	return lines
}

func fieldsAndMethods(o *types.TypeName, format func(types.Type) string) (lines []string) {
	if o.IsAlias() {
		return []string{" = " + format(o.Type())}
	}
	if fields, isStruct := o.Type().Underlying().(*types.Struct); isStruct {
		lines = append(lines, " struct")
		for field := range fields.Fields() {
			if field.Exported() {
				lines = append(lines, "."+field.Name()+" "+format(field.Type()))
			}
		}
	} else { // for an interface this is every method, since adding one breaks its implementations
		lines = append(lines, " "+format(o.Type().Underlying()))
	}
	for method := range types.NewMethodSet(types.NewPointer(o.Type())).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, "."+method.Obj().Name()+strings.TrimPrefix(format(method.Type()), "func"))
		}
	}
	return lines
}

// unnamed drops the names of a function's parameters and results, which are free to change.
func unnamed(of types.Type) types.Type {
	f, isFunc := of.(*types.Signature)
	if !isFunc {
		return of
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(f.Params()), strip(f.Results()), f.Variadic())
}
