// The Pulumi Kubernetes provider. Its own main embeds generated files that its module lacks,
// and the Python SDK needs neither of them.
package main

import "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"

func main() { provider.Serve("kubernetes", "4.24.0", []byte("{}"), nil) }
