# unit/NAME, system/NAME and guest/NAME are one Criterion program each; programs/NAME.c are their helpers.
# Nothing refers to the sections in which Criterion keeps its tests.
criterion = declare_dependency(
  dependencies: dependency('criterion', include_type: 'system'),
  link_args: '-Wl,--no-gc-sections',
)
places = [
  '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  '-DBUILD_ROOT="@0@"'.format(meson.project_build_root()),
]

# Criterion's macros are slow to optimise, and a test gains nothing by it.
unoptimised = [sanitize, '-O0', '-U_FORTIFY_SOURCE']
if get_option('optimization') != '0'
  unoptimised += '-DPROGRAMS_OPTIMISED'
endif

suites = {}
support_sources = []
helpers = []
foreach path : tree
  steps = path.split('/')
  if steps[0] != 'tests'
    continue
  elif steps[1] == 'support'
    support_sources += files('..' / path)
  elif steps[1] == 'programs'
    helpers += executable(
      fs.stem(path),
      '..' / path,
      c_args: sanitize,
      link_args: test_link_args,
      dependencies: libraries['cli'],
      build_by_default: false,
    )
  elif steps[1] in ['unit', 'system', 'guest']
    name = steps[1] + '-' + steps[2]
    suites += {name: suites.get(name, []) + files('..' / path)}
  endif
endforeach

support = static_library(
  'support',
  support_sources,
  c_args: [unoptimised, places],
  dependencies: libraries['cli'].partial_dependency(compile_args: true, includes: true),
  build_by_default: false,
)

test_programs = []
foreach name, sources : suites
  subject = name in ['unit-base', 'unit-wire', 'unit-process', 'unit-layout'] ? 'lib/process' : 'cli'
  test_programs += executable(
    name,
    sources,
    c_args: unoptimised,
    link_args: test_link_args,
    link_with: support,
    dependencies: [libraries[subject], criterion],
    build_by_default: false,
  )
endforeach

# The cutover gate refuses a build with uncommitted changes, so its tests use these two, linked under a fixed commit.
foreach name : ['capgate', 'capgate-supervisor']
  if fs.exists('../cmd' / name + '.c')
    helpers += executable(
      'committed-' + name,
      ['../cmd' / name + '.c', 'committed/version.c'],
      c_args: sanitize,
      link_args: test_link_args,
      dependencies: libraries[programs[name]],
      build_by_default: false,
    )
  endif
endforeach

# The upgrade's test needs a later release: these two have one more migration.
migrations = files('next/9999_next.sql')
foreach path : tree
  if path.startswith('migrations/')
    migrations += files('..' / path)
  endif
endforeach
next_migrations = custom_target(
  input: migrations,
  output: 'next-migrations.c',
  command: [find_program('next/embed'), '@OUTPUT@', '@INPUT@'],
)
foreach name : ['capgate', 'capgate-gateway']
  helpers += executable(
    'next-' + name,
    ['../cmd' / name + '.c', next_migrations],
    c_args: sanitize,
    link_args: test_link_args,
    dependencies: libraries[programs[name]],
    build_by_default: false,
  )
endforeach
alias_target('test-helpers', built, documents, helpers)
alias_target('tests', built, documents, helpers, test_programs)
