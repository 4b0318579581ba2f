// Writes the TypeScript SDK of a schema into a folder: typescript_sdk SCHEMA FOLDER.
//
// `pulumi package gen-sdk` has Pulumi's Node.js host call this generator, and conda-forge's Pulumi
// lacks that host.
package main

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"

	"github.com/pulumi/pulumi/pkg/v3/codegen/nodejs"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
)

func main() {
	text, err := os.ReadFile(os.Args[1])
	check(err)
	var spec schema.PackageSpec
	check(json.Unmarshal(text, &spec))
	bound, faults, err := schema.BindSpec(spec, schema.NewNullLoader(), schema.ValidationOptions{})
	check(err)
	if len(faults) > 0 {
		log.Fatal(faults)
	}
	files, err := nodejs.GeneratePackage("pulumi-language-nodejs", bound, nil, nil, false, nil)
	check(err)
	for name, content := range files {
		path := filepath.Join(os.Args[2], name)
		check(os.MkdirAll(filepath.Dir(path), 0o755))
		check(os.WriteFile(path, content, 0o644))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
