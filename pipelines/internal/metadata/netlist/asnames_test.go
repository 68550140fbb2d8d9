package netlist

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

const registryList = "0 -Reserved AS-, ZZ\n64500 ONE-AS - One, Inc., US\r\n\n  AS64501\tTwo\n"

func TestFetchASNamesReadsThePublicLayouts(t *testing.T) {
	for body, want := range map[string]string{
		registryList + "64502 Caf\xe9, FR\n64503\n":                         "map[64500:ONE-AS - One, Inc. 64501:Two 64502:Caf\uFFFD]",
		"asn,name,class,cc\nAS64500,\"One, Inc.\",Eyeball,US\nAS64501,,,\n": "map[64500:One, Inc.]",
		"asn,handle,description\n64500,ONE-AS,One\n":                        "map[64500:One]",
		"2026 list of networks\nasn;name\n64500;One\n":                      "map[64500:One]",
		`{"data": [{"id": 7, "asn": 64500, "name": "One"}], "meta": {}}`:    "map[64500:One]",
		registryList + "<html>":                                             `page 1:5: "<html>" is not an AS number and a name`,
		"<html>\n<p>Sign in</p>\n":                                          "page 1:1: no header row",
		"asn,name\n":                                                        "the list is empty",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
		names, err := FetchASNames(t.Context(), server.URL)
		server.Close()
		got := fmt.Sprint(names)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q gives %s, want %s", body, got, want)
		}
	}
}

func TestASNamesReadsARegistrysFile(t *testing.T) {
	got, err := ASNames("f", []byte("\uFEFF"+registryList))
	if want := map[uint32]string{64500: "ONE-AS - One, Inc.", 64501: "Two"}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzASNames(f *testing.F) {
	f.Add([]byte(registryList))
	f.Add([]byte("asn,name\n1,One\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		names, err := ASNames("f", data)
		if err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("the error does not name the file: %v", err)
		}
		for asn, name := range names {
			if name == "" || len(name) > maxValue {
				t.Errorf("AS%d is named %q", asn, name)
			}
		}
	})
}

func TestASNamesReadsCSV(t *testing.T) {
	got, err := ASNames("f", []byte("ASN;Name\r\nAS64500;\"A; B\"\r\n1.10;Dotted\r\n"))
	if want := map[uint32]string{64500: "A; B", 65546: "Dotted"}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}
