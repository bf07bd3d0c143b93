# Each NAME.c is one libFuzzer program; see scripts/fuzz.
fuzzers = []

# The command's own decoders, without all the programs that the rest of it links.
importing = []
foreach path : tree
  if path == 'cli/import/yaml.c' or (path.startswith('cli/import/openapi/') and path.endswith('.c'))
    importing += files('../..' / path)
  endif
endforeach
importer = static_library('importer', importing, c_args: sanitize, dependencies: [libraries['proxy'], libraries['yaml-0.1']])

foreach path : tree
  if path.startswith('tests/fuzz/')
    fuzzers += executable(
      fs.stem(path),
      '../..' / path,
      c_args: sanitize,
      link_args: [sanitize, '-fsanitize=fuzzer'],
      link_with: importer,
      dependencies: [libraries['proxy'], libraries['lib/ledger'], libraries['runner'], libraries['sandbox/egress']],
    )
  endif
endforeach
alias_target('fuzzers', fuzzers)
