# Each NAME.c is one libFuzzer program; see scripts/fuzz.
fuzzers = []
foreach path : tree
  if path.startswith('tests/fuzz/')
    fuzzers += executable(
      fs.stem(path),
      '../..' / path,
      c_args: sanitize,
      link_args: [sanitize, '-fsanitize=fuzzer'],
      dependencies: [libraries['proxy'], libraries['lib/ledger'], libraries['runner'], libraries['sandbox/egress']],
    )
  endif
endforeach
alias_target('fuzzers', fuzzers)
