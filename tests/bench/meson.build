# Each NAME.c is one benchmark; support/ is what they share.
bench_sources = []
bench_support = []
foreach path : tree
  if path.startswith('tests/bench/support/')
    bench_support += files('../..' / path)
  elif path.startswith('tests/bench/')
    bench_sources += path
  endif
endforeach

measuring = static_library(
  'measuring',
  bench_support,
  c_args: sanitize,
  dependencies: [libraries['cli'].partial_dependency(compile_args: true, includes: true), criterion],
  build_by_default: false,
)

benchmarks = []
foreach path : bench_sources
  benchmarks += executable(
    fs.stem(path),
    '../..' / path,
    c_args: sanitize,
    link_args: test_link_args,
    link_whole: measuring,
    link_with: support,
    dependencies: [libraries['cli'], criterion],
    build_by_default: false,
  )
endforeach
alias_target('benchmarks', built, benchmarks)
