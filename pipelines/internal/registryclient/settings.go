package registryclient

import (
	"encoding/json"
	"fmt"
)

const settingsFormat = 1

// pushed is the document that `weir config push` stores.
type pushed struct {
	Format   int               `json:"format"`
	Settings map[string]string `json:"settings"` // each key's value, as --set takes it
}

// EncodeSettings returns the document for some settings. With none, it is empty.
func EncodeSettings(settings map[string]string) ([]byte, error) {
	if len(settings) == 0 {
		return nil, nil
	}
	return json.Marshal(pushed{settingsFormat, settings})
}

// DecodeSettings reads a document.
func DecodeSettings(document []byte) (map[string]string, error) {
	if len(document) == 0 {
		return nil, nil
	}
	var p pushed
	if err := json.Unmarshal(document, &p); err != nil {
		return nil, fmt.Errorf("the pushed settings cannot be read: %w", err)
	}
	if p.Format != settingsFormat {
		return nil, fmt.Errorf("the pushed settings have format %d, and this release reads %d", p.Format, settingsFormat)
	}
	return p.Settings, nil
}
