# unit/NAME, system/NAME and guest/NAME are one Criterion program each; programs/NAME.c are their helpers.
# Nothing refers to the sections in which Criterion keeps its tests.
criterion = declare_dependency(
  dependencies: dependency('criterion', include_type: 'system'),
  link_args: ['-Wl,--no-gc-sections', '-Wl,--wrap=clock_gettime'], # for support/clock.c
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

# A unit program links the layer that it tests, and so only what that layer may use. With it comes the harness, which
# needs lib/process. `support` names what more it gets of tests/support, and `runs` says that it starts built programs.
units = {
  'base': {'layer': 'lib/base'},
  'certs': {'layer': 'certs'},
  'cli': {'layer': 'cli'},
  'drift': {'layer': 'gateway', 'support': ['database']},
  'egress': {'layer': 'sandbox/egress'},
  'gateway': {'layer': 'gateway', 'support': ['database', 'mocks']},
  'layout': {'layer': 'lib/base', 'runs': true},
  'ledger': {'layer': 'lib/ledger'},
  'link': {'layer': 'sandbox/link'},
  'net': {'layer': 'lib/net'},
  'policy': {'layer': 'policy'},
  'process': {'layer': 'lib/process'},
  'proxy': {'layer': 'proxy', 'support': ['mocks']},
  'readiness': {'layer': 'sandbox/readiness'},
  'runner': {'layer': 'runner'},
  'sandbox': {'layer': 'sandbox/supervisor', 'runs': true},
  'store': {'layer': 'lib/store', 'support': ['database'], 'runs': true},
  'wire': {'layer': 'lib/wire'},
}

# The pieces of tests/support. Every file not named here is in the piece `system`, which no unit program gets.
piece_of = {
  'check': 'harness',
  'clock': 'harness',
  'command': 'harness',
  'main': 'harness',
  'name_server': 'harness',
  'site': 'harness',
  'database': 'database',
  'mocks': 'mocks',
}

suites = {}
# The tests' PostgreSQL is started as that of `capgate dev` is, by files that need nothing above lib/store.
support_sources = {'database': files('../cli/dev/daemon.c', '../cli/dev/ports.c', '../cli/dev/postgres.c')}
helpers = [
  shared_module('shift', 'clock/shift.c', include_directories: root, name_prefix: '', build_by_default: false),
]
foreach path : tree
  steps = path.split('/')
  if steps[0] != 'tests'
    continue
  elif steps[1] == 'support'
    piece = piece_of.get(fs.stem(path), 'system')
    support_sources += {piece: support_sources.get(piece, []) + files('..' / path)}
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

pieces = {}
foreach piece, sources : support_sources
  pieces += {
    piece: static_library(
      'support_' + piece,
      sources,
      c_args: [unoptimised, places],
      dependencies: libraries['cli'].partial_dependency(compile_args: true, includes: true),
      build_by_default: false,
    ),
  }
endforeach
support = [pieces['system'], pieces['mocks'], pieces['database'], pieces['harness']]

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

# The target area-NAME is a test program and all that it runs.
test_programs = []
foreach name, sources : suites
  linked = support
  layer = 'cli'
  runs = [built, documents, helpers]
  if name.startswith('unit-')
    assert(name.substring(5) in units, name + ' needs a row in the table `units` of tests/meson.build')
    unit = units[name.substring(5)]
    linked = []
    foreach piece : unit.get('support', []) + ['harness']
      linked += pieces[piece]
    endforeach
    layer = unit['layer']
    runs = unit.get('runs', false) ? built : []
  endif
  test_programs += executable(
    name,
    sources,
    c_args: unoptimised,
    link_args: test_link_args,
    link_with: linked,
    dependencies: [libraries[layer], libraries['lib/process'], criterion],
    build_by_default: false,
  )
  alias_target('area-' + name, test_programs[-1], runs)
endforeach
alias_target('tests', built, documents, helpers, test_programs)
