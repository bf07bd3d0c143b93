# generated/parts.h: the route groups and commands, each named after its file.
parts = configuration_data()
foreach macro, folder : {
  'ROUTE_GROUPS': 'gateway/routes/',
  'COMMANDS': 'cli/commands/',
}
  entries = ''
  foreach path : tree
    if path.startswith(folder)
      entries += ' X(@0@)'.format(fs.stem(path))
    endif
  endforeach
  parts.set(macro + '(X)', entries)
endforeach
configure_file(output: 'parts.h', configuration: parts)

# `git archive` writes the commit into this file. Such a tree may lie inside some other repository.
archived = fs.read('commit').strip()
describe = ['git', 'describe', '--always', '--dirty', '--abbrev=40', '--exclude=*']

generated = {
  'lib/base': vcs_tag(
    command: archived.startswith('$') ? describe : ['echo', archived],
    input: '../lib/base/version.c.in',
    output: 'version.c',
    fallback: 'unknown',
  ),
}

foreach library, folder : {'lib/store': 'migrations', 'gateway': 'gateway/dashboard', 'cli': 'cli/starter', 'sandbox/browser': 'sandbox/browser/page'}
  inputs = []
  foreach path : tree
    if path.startswith(folder + '/')
      inputs += files('..' / path)
    endif
  endforeach
  generated += {
    library: custom_target(
      output: fs.name(folder) + '.c',
      command: [embed, 'embedded_' + fs.name(folder), meson.project_source_root() / folder, '@OUTPUT@', inputs],
    ),
  }
endforeach

generated += {
  'sandbox/readiness': custom_target(
    input: '../docs/security.md',
    output: 'record.c',
    command: [embed, 'embedded_record', '@INPUT@', '@OUTPUT@'],
  ),
  'sandbox/shell': custom_target(
    input: '../sandbox/shell/interpreter.py',
    output: 'python.c',
    command: [embed, 'embedded_python', '@INPUT@', '@OUTPUT@'],
  ),
}
